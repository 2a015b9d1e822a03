#!/bin/sh
# Installs the sources in /src into /opt/bidsconn. The Dockerfile and singularity.def both run this.
set -eu
prefix=/opt/bidsconn
export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 HOME=/src/home

python -m venv /src/builder
pip="/src/builder/bin/python -m pip --quiet"
$pip install --require-hashes -r /src/containers/build-requirements.txt
$pip wheel --no-deps --no-build-isolation --wheel-dir /src/dist /src

python -m venv "$prefix"
pip="$prefix/bin/python -m pip --quiet"
$pip install --no-compile --require-hashes -r /src/containers/requirements.txt
$pip install --no-compile --no-deps /src/dist/*.whl
site=$("$prefix/bin/python" -c 'import site; print(site.getsitepackages()[0])')
find "$site" -type d -name tests -prune -exec rm -r {} +
# SCS does without its 140 MB copy of MKL, and nothing here needs C sources.
find "$site" \( -name '_scs_mkl*' -o -path '*/fontTools/*.c' -o -name '*.pyx' \) -delete
# Bytecode that is not checked against its source survives formats that round file times.
"$prefix/bin/python" -m compileall -q -j 0 --invalidation-mode unchecked-hash "$site" || true

# -I ignores the host's PYTHONPATH and ~/.local. Plugins are mounted at /plugins instead.
sed -i '1s|.*|#!/opt/bidsconn/bin/python -I|' "$prefix/bin/bidsconn"
echo /plugins > "$site/mounted-plugins.pth"

export BIDSCONN_CONTAINER=build BIDSCONN_CACHE="$prefix/cache"
mkdir "$BIDSCONN_CACHE"
if [ -d /src/cache/atlases ]; then
    cp -r /src/cache/atlases "$BIDSCONN_CACHE"
else
    NILEARN_DATA=/src/nilearn TEMPLATEFLOW_HOME=/src/templateflow \
        "$prefix/bin/bidsconn" atlases fetch AAL116 Schaefer100 Schaefer400 ||
        echo "WARNING: the hubs cannot be reached, so this image lacks some default atlases." >&2
fi

# Compile for modern x86 processors, where this machine is one, and for any processor.
"$prefix/bin/python" /src/containers/precompile.py
NUMBA_CPU_NAME=generic "$prefix/bin/python" /src/containers/precompile.py
chmod -R a+rX "$prefix"
