# Makes vmlinuz, initramfs, busybox and root.ext4 in this folder, which holds the kubelet.
# The one argument, if any, is a Debian mirror.
set -eu

packages=linux-image-cloud-amd64,systemd-sysv,udev,dbus,kmod,busybox-static
packages=$packages,containerd,containernetworking-plugins,iptables,iproute2

# INITRD=No spares the kernel's package from making an initramfs that is never used.
INITRD=No mmdebstrap --variant=essential --include="$packages" \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --customize-hook='upload kubelet /usr/bin/kubelet' \
    --customize-hook='upload init.sh /init.sh' \
    --customize-hook='upload inside.sh /inside.sh' \
    --customize-hook='chroot "$1" sh /inside.sh' \
    --customize-hook='download /vmlinuz vmlinuz' \
    --customize-hook='download /boot/initramfs initramfs' \
    --customize-hook='download /bin/busybox busybox' \
    bookworm root.tar "$@"

# Under fakeroot the files keep their owners, whoever builds.
mkdir root
fakeroot sh -c 'tar -xpf root.tar -C root && mke2fs -q -t ext4 -d root root.ext4 8G'
rm -rf root root.tar kubelet
