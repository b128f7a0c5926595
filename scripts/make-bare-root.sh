#!/usr/bin/env bash
# Makes FOLDER/root, which holds only glibc 2.17 and libcuda.so.1, and FOLDER/in-root, which runs its arguments there.
# Usage: make-bare-root.sh FOLDER LIBCUDA
set -euo pipefail
folder=$(realpath "$1")
glibc=$(dirname "$0")/../dist/glibc-2.17
[[ -d $glibc ]] || {
    echo "dist/glibc-2.17 is missing: run make gpu-kit" >&2
    exit 1
}
mkdir -p "$folder"/root/{dev,proc,sys,tmp,lib64}
cp "$glibc"/* "$folder/root/lib64/"
cp "$2" "$folder/root/lib64/libcuda.so.1"

as_root=
((EUID == 0)) || as_root=--map-root-user
# The mounts exist only in a private namespace, so removing the root afterwards cannot reach them.
cat >"$folder/in-root" <<END
#!/bin/sh
PATH=\$PATH:/usr/sbin:/sbin:/bin exec unshare --mount $as_root sh -ec '
    for folder in dev proc sys; do mount --rbind "/\$folder" "\$0/\$folder"; done
    unset LD_LIBRARY_PATH LD_PRELOAD
    exec chroot "\$0" "\$@"' "\$(dirname "\$0")/root" "\$@"
END
chmod +x "$folder/in-root"
