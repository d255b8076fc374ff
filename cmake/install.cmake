include(GNUInstallDirs)

install(TARGETS tdl COMPONENT tdl)
