#!/usr/bin/env bash
# Makes a new probe from crates/template. The folder's last part is the probe's name.
# Usage: new-probe.sh FOLDER, which is crates/probes/NAME or any folder outside crates/.
set -euo pipefail
export LC_ALL=C

refuse() {
    echo "new-probe.sh: $*" >&2
    exit 2
}

[[ $# == 1 && $1 != -* ]] || refuse "give one new folder, such as ../my_probe or crates/probes/my_probe"
folder=$(realpath --canonicalize-missing -- "$1")
name=$(basename "$folder")
cd -P "$(dirname "$0")/.."

[[ ! -e $folder ]] || refuse "$folder exists already"
# No keyword or library of Rust's has a name like this.
[[ $name =~ ^[a-z][a-z0-9]*(_[a-z0-9]+)+$ ]] || refuse "the name must be lowercase words joined by _, as my_probe is"
! grep -qx "name = \"${name//_/[-_]}\"" Cargo.lock || refuse "the workspace has a crate called $name already"
if [[ $folder == "$PWD/crates/probes/$name" ]]; then
    kernels=kernels/$name.cu
    [[ ! -e $kernels ]] || refuse "$kernels exists already"
elif [[ $folder == "$PWD"/crates/* ]]; then
    refuse "in the workspace, a probe belongs in crates/probes/$name"
else
    kernels=$folder/kernels.cu
fi

mkdir -p "$folder"
cp -r crates/template/build.rs crates/template/src "$folder"
cp crates/template/kernels.cu "$kernels"

if [[ $folder == "$PWD"/crates/* ]]; then
    sed "s/probe_template/$name/; s|\.\./probe-core|../&|" crates/template/Cargo.toml >"$folder/Cargo.toml"
    sed -i "s|kernels.cu|../../../$kernels|" "$folder/build.rs"
    # The simulator tells the files in kernels/ apart by their kernels' names.
    sed -i "s/vadd/${name}_add/" "$kernels"
    sed -i "s/VADD/${name^^}_ADD/" "$folder/src/main.rs"
    cargo update --workspace --quiet
else
    core=$(printf '%s' "$PWD/crates/probe-core" | sed 's/["\\]/\\&/g')
    cat >"$folder/Cargo.toml" <<END
[package]
name = "$name"
$(grep -h '^description = ' crates/template/Cargo.toml)
version = "0.1.0"
$(grep -h '^edition = ' Cargo.toml)

[dependencies]
probe-core = { path = "$core" }

[build-dependencies]
probe-core = { path = "$core", default-features = false, features = ["build"] }

$(sed -n '/^\[profile.release\]$/,/^$/p' Cargo.toml)

[workspace]
END
    # So that it starts with the versions that probe-core is tested with.
    cp Cargo.lock "$folder"
    echo /target/ >"$folder/.gitignore"
fi

printf 'Edit %q and %q. To build it, in the checkout:\n' "$folder/src/main.rs" "$kernels"
printf '    make probe PROBE=%q\n' "$folder"
