#!/bin/sh
# Usage: dist.sh BUILD NAME
# Completes the tree that `make install` left in BUILD/dist/NAME, and packs it.
set -eu

build=$1
tree=$build/dist/$2
mkdir -p "$tree/lib/nntui"
install -m 755 "$build/relocatable/nntui" "$tree/bin/nntui"
strip --strip-unneeded "$tree/bin/nntui"
find "$tree/lib/nntui" -name '*.so' -exec strip --strip-unneeded {} +

# The C and C++ runtimes come with every system, and NVIDIA's libraries and MPI with the server.
ldd "$build/nntui" | awk '$2 == "=>" { print $1, $3 }' | while read -r name file; do
    case $name in
    libc.so* | libm.so* | libdl.so* | libpthread.so* | librt.so* | libstdc++.so* | libgcc_s.so*) ;;
    *) install -m 644 "$file" "$tree/lib/nntui/$name" ;;
    esac
done

cp tests/gpu-check.sh "$tree/gpu-check.sh"
cp -R tests/gpu-check tests/bench "$tree/"
cp -R README.md docs "$tree/"
find "$tree" -name __pycache__ -prune -exec rm -r {} +

tar -C "$build/dist" --owner=0 --group=0 -cf - "$2" | xz -T0 -4 >"$build/$2.tar.xz"
rm -r "$build/dist"
echo "$build/$2.tar.xz: $(($(wc -c <"$build/$2.tar.xz") / 100000 + 1))00 kB"
