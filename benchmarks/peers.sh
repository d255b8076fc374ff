# shellcheck shell=bash disable=SC2034
# Sets `python` to one that has the peers, and `cache` to the benchmarks' folder.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tdl-benchmarks
python=${PEERS_PYTHON:-$cache/python/bin/python}

if [[ -z ${PEERS_PYTHON:-} && ! -e $cache/python/complete ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, or set PEERS_PYTHON to a Python that has torch, torchvision and jax." >&2
    exit 1
  fi
  rm -rf "$cache/python"
  micromamba create --yes --quiet --prefix "$cache/python" --override-channels --channel conda-forge \
    python=3.12 pip pytorch-cpu=2.10 'torchvision=0.25=*cpu*' 'jaxlib=0.10=*cpu*' jax=0.10
  touch "$cache/python/complete"
fi
