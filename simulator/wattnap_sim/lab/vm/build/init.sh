#!/bin/busybox sh
# The guest's first process. It unpacks the seed, a tar on the second disk, and starts systemd.
set -e

/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in $(cat /modules); do insmod "$module"; done
while [ ! -e /dev/vdb ]; do sleep 0.1; done
mount -t ext4 /dev/vda /root
tar -xf /dev/vdb -C /root
umount /dev
exec switch_root /root /sbin/init
