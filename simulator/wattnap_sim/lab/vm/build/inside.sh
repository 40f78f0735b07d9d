# Runs in the guest's root, once its packages are installed.
set -eu

chmod 755 /usr/bin/kubelet
# Empty, so that systemd derives each machine's ID from its UUID.
: >/etc/machine-id
# The guest resolves no names, and must not know the host's servers.
: >/etc/resolv.conf

# An initramfs of BusyBox and the disk's modules. Debian's own is slow under emulation.
mkdir -p /initramfs/bin /initramfs/dev /initramfs/root
cp /bin/busybox /initramfs/bin/
install -m 755 /init.sh /initramfs/init
modprobe --set-version "$(ls /lib/modules)" --show-depends --all virtio_pci virtio_blk ext4 |
    while read -r action module _; do
        if [ "$action" = insmod ] && [ ! -e "/initramfs/${module##*/}" ]; then
            cp "$module" /initramfs/
            echo "/${module##*/}" >>/initramfs/modules
        fi
    done
(cd /initramfs && busybox find . | busybox cpio -o -H newc) >/boot/initramfs
rm -r /initramfs /init.sh /inside.sh
