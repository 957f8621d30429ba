#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing for a purpose: run, test, lint, dist, deb,
# bench, language or fuzz.
# Where it cannot, it prints what to install.
set -eu

purpose=$1
missing=

need_command() {
    command -v "$1" >/dev/null || missing="$missing $2"
}

need_header() {
    printf '#include <stdio.h>\n#include <%s>\n' "$1" |
        "${CC:-cc}" ${DEPENDENCIES:+-I"$DEPENDENCIES/include"} -E - >/dev/null 2>&1 ||
        missing="$missing $2"
}

need_command "${CC:-cc}" gcc
need_header stdlib.h libc6-dev
need_header dnnl.h libdnnl-dev
need_header yaml.h libyaml-dev
need_header jansson.h libjansson-dev
need_header ncurses.h libncurses-dev
need_header zlib.h zlib1g-dev
need_header archive.h libarchive-dev
need_header nettle/md5.h nettle-dev
need_header csv.h libcsv-dev
need_header jpeglib.h libjpeg-dev
need_header png.h libpng-dev
need_header webp/decode.h libwebp-dev
need_header libexif/exif-data.h libexif-dev
need_header utf8proc.h libutf8proc-dev
need_header pcre2posix.h libpcre2-dev
need_header protobuf-c/protobuf-c.h libprotobuf-c-dev
[ -x "${DEPENDENCIES:-}/bin/protoc-c" ] || need_command "${PROTOC_C:-protoc-c}" protobuf-c-compiler
[ -f "${ONNX_PROTO:-${DEPENDENCIES:-/usr/local}/include/onnx/onnx.proto}" ] ||
    [ -f /usr/include/onnx/onnx.proto ] || missing="$missing libonnx-dev"

need_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
}

need_clang_file() {
    # shellcheck disable=SC2086 # a pattern
    ls /usr/lib/llvm-*/lib/clang/*/$1 >/dev/null 2>&1 || missing="$missing $2"
}

if [ "$purpose" = test ] || [ "$purpose" = lint ]; then
    need_header cmocka.h libcmocka-dev
    need_command g++ g++
    need_command tmux tmux
    need_command jq jq
    need_command curl curl
    need_command pgrep procps
    need_command "${MPICC:-mpicc}" "libopenmpi-dev openmpi-bin"
fi
case $purpose in
test) need_venv ;;
lint)
    need_command git git
    need_command clang-format clang-format
    need_command clang-tidy clang-tidy
    need_command shellcheck shellcheck
    need_command mandoc mandoc
    need_venv
    need_clang_file include/omp.h libomp-dev
    ;;
dist) need_command xz xz-utils ;;
deb) need_command dpkg-shlibdeps dpkg-dev ;;
bench) need_venv ;;
language)
    need_header cmocka.h libcmocka-dev
    need_command curl curl
    need_command bible bible-kjv
    ;;
fuzz)
    need_command clang clang
    need_clang_file include/omp.h libomp-dev
    need_clang_file 'lib/*/libclang_rt.fuzzer*.a' libclang-rt-dev
    ;;
esac

# Without this one, everything but the real dataset still works.
optional=
[ -d /usr/share/datasets/fashion-mnist ] || optional=" dataset-fashion-mnist"
[ -n "$missing$optional" ] || exit 0

as_root() {
    if [ "$(id -u)" = 0 ]; then
        env DEBIAN_FRONTEND=noninteractive "$@"
    else
        sudo env DEBIAN_FRONTEND=noninteractive "$@"
    fi
}

can_install() {
    command -v apt-get >/dev/null && { [ "$(id -u)" = 0 ] || command -v sudo >/dev/null; }
}

install() {
    # shellcheck disable=SC2086 # one word for each package
    [ -z "$1" ] || as_root apt-get install -qq -y --no-install-recommends $1 >/dev/null
}

if can_install; then
    echo "Installing missing packages:$missing$optional" >&2
    as_root apt-get update -qq || true
    if install "$missing"; then
        missing=
        install "$optional" && optional=
    fi
fi

if [ -n "$missing" ]; then
    echo "These packages are missing (by their Debian and Ubuntu names). Install them with:" >&2
    echo "    sudo apt-get install$missing$optional" >&2
    echo "Without root, see docs/building.md." >&2
    exit 1
fi
[ -z "$optional" ] || echo "For Fashion-MNIST: sudo apt-get install$optional, or nntui fetch fashion-mnist" >&2
