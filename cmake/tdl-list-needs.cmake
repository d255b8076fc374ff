# Writes SCRIPT, a linker script that names the libraries which the opening comment of HEADER lists.
file(STRINGS "${HEADER}" advice REGEX "^ \\* Link with " LIMIT_COUNT 1)
string(REGEX REPLACE "^.*\\.a (.*)\\.$" "\\1" flags "${advice}")
string(REPLACE "-pthread" "-lpthread" flags "${flags}")
file(WRITE "${SCRIPT}" "INPUT(${flags})\n")
