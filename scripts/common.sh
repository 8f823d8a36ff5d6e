# shellcheck shell=bash
# What run, test and lint share. Everything here writes to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

# Debian packages. Of names between bars any one will do, and the first is installed.
declare -A packages=(
    [build]="gcc libc6-dev meson ninja-build pkgconf|pkg-config ca-certificates libjson-c-dev
             libpcre2-dev libutf8proc-dev libxxhash-dev libzip-dev libedit-dev libssl-dev
             libcurl4-openssl-dev|libcurl4-gnutls-dev|libcurl4-nss-dev libmicrohttpd-dev"
    [gpu]="glslc libvulkan-dev ocl-icd-opencl-dev"
    [gpu_test]="mesa-vulkan-drivers vulkan-validationlayers pocl-opencl-icd"
    [gpu_bundle]="libegl1 libxext6"
    [test]="check locales openssl python3"
    [coverage]="gcovr"
    [cross]="gcc-aarch64-linux-gnu libc6-dev-arm64-cross libsimde-dev qemu-user"
    [package]="abigail-tools g++ golang-go rustc"
    [debian]="build-essential debhelper debootstrap git iproute2 lintian"
    [fuzz]="clang libclang-rt-dev llvm"
    [python]="python3-venv"
    [lint]="clang-format clang-tidy git golang-go rustfmt python3-venv shellcheck"
)

# install_packages GROUP...
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here; scripts/common.sh lists the packages that are needed." >&2
        return
    fi
    local group entry states missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for group; do
        for entry in ${packages[$group]}; do
            # shellcheck disable=SC2086 # each alternative is an argument
            states=$(dpkg-query -Wf ' ${db:Status-Status}' ${entry//|/ } 2>/dev/null || true)
            [[ $states == *" installed"* ]] || missing+=("${entry%%|*}")
        done
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    if ((EUID)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        apt=(sudo "${apt[@]}")
    fi
    # One unreachable source need not keep the others' packages from being installed.
    "${apt[@]}" update </dev/null >&2 || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" </dev/null >&2
}

# configure -DOPTION=VALUE...
configure() {
    if [[ -e $build/build.ninja ]]; then
        meson configure "$build" "$@" >&2
    else
        meson setup "$build" "$root" "$@" >&2
    fi
}

# The configuration that test and lint share, so that neither makes the other build again.
configure_strictly() {
    configure -Dwerror=true -Dtools=enabled -Dtests=enabled -Dvulkan=enabled -Dopencl=enabled
}

# compile [TARGET...]
compile() {
    ninja -C "$build" "$@" </dev/null >&2
}
