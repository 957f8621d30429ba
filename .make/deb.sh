#!/bin/sh
# Usage: deb.sh BUILD VERSION
# Makes a Debian package of the tree that `make install` left in BUILD/deb/debian/nntui. The package
# names its builder as maintainer: DEBFULLNAME and DEBEMAIL, or else git's user.
set -eu
umask 022

version=$2
maintainer="${DEBFULLNAME:-$(git config user.name || id -un)} <${DEBEMAIL:-$(git config user.email || echo "$(id -un)@$(uname -n)")}>"
cd "$1/deb"
root=debian/nntui
documents=$root/usr/share/doc/nntui
mkdir -p "$root/DEBIAN" "$documents"

mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
gzip -9n "$root"/usr/share/man/man?/*
find "$root/usr/bin" "$root/usr" -type f \( -name nntui -perm -100 -o -name '*.so' \) \
    -exec strip --strip-unneeded --remove-section=.comment {} +
echo "Copyright $(date +%Y) the authors of nntui. No licence has been chosen yet." >"$documents/copyright"
printf 'nntui (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$(date -R)" | gzip -9n >"$documents/changelog.gz"

# The plug-ins' libraries are looked for at run time, and are not dependencies.
printf 'Source: nntui\n' >debian/control
depends=$(dpkg-shlibdeps -O "$root/usr/bin/nntui" | sed 's/^shlibs:Depends=//')

cat >"$root/DEBIAN/control" <<CONTROL
Package: nntui
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: $depends
Recommends: curl, dataset-fashion-mnist
Section: science
Priority: optional
Description: neural-network trainer for the terminal
 Trains models on the CPU or an NVIDIA GPU, shows loss, throughput and memory
 live, lets settings change during a run, and measures where the time goes.
CONTROL
dpkg-deb --root-owner-group --build "$root" ..
