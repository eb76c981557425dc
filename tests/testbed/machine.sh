#!/bin/sh
# The first process of a machine, in new namespaces. Usage: machine.sh NAME DISK PACKAGES INIT
# It makes a root of the machine's own, in which an init system can touch nothing else, and boots it.
set -eu
name=$1 disk=$2 packages=$3 init=$4
root=$disk/root

mount --make-rprivate /
ip link set lo up
echo "$name" >/proc/sys/kernel/hostname
mkdir -p "$root"
mount --bind "$root" "$root"
cd "$root"
mkdir -p usr etc dev proc sys run tmp root home opt var/lib var/log var/tmp "$disk/local/bin" "$disk/local/sbin"
for dir in usr etc; do
	mkdir -p "$disk/$dir" "$disk/$dir-work"
	mount -t overlay overlay -o "lowerdir=$packages/$dir:/$dir,upperdir=$disk/$dir,workdir=$disk/$dir-work" $dir
done
mount --bind "$disk/local" usr/local

if [ ! -e installed ]; then
	chmod 755 . && chmod 1777 tmp var/tmp
	for dir in bin sbin lib lib64; do ln -s usr/$dir $dir; done
	ln -s ../run var/run
	# Nothing that is enabled here starts there.
	rm -rf etc/skerry etc/cni etc/containerd etc/ufw etc/fstab etc/resolv.conf etc/hostname etc/machine-id etc/ssh/ssh_config.d \
		etc/init.d etc/runlevels etc/systemd/system usr/lib/systemd/system/*.wants usr/lib/systemd/system-generators usr/bin/kubectl usr/bin/crictl
	mkdir -p etc/init.d etc/runlevels/sysinit etc/runlevels/boot etc/runlevels/default etc/runlevels/off etc/systemd/system/multi-user.target.wants var/log/journal
	echo "nameserver 10.99.0.1" >etc/resolv.conf
	echo "127.0.0.1 localhost $name" >etc/hosts
	tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
	printf '[Journal]\nReadKMsg=no\nAudit=no\n' >etc/systemd/journald.conf
	printf 'rc_sys=lxc\nrc_cgroup_mode=none\n' >etc/rc.conf
	ln -s /usr/lib/systemd/system/systemd-journald.service etc/systemd/system/multi-user.target.wants/
	touch installed
fi

mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
for node in null zero full random urandom tty kmsg fuse; do [ ! -e /dev/$node ] || cp -a /dev/$node dev/; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s /var/log/console dev/console
: >var/log/console

# Of the kernel's settings, only the network's are the machine's own. The kubelet gets plain files for those that it insists on.
mount -t proc proc proc
mount --bind proc/sys/net proc/sys/net
mount --rbind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
for setting in $SYSCTLS; do
	[ -e "proc/sys/$setting" ] || continue
	cat "proc/sys/$setting" >"run/.${setting##*/}"
	mount --bind "run/.${setting##*/}" "proc/sys/$setting"
done
mount -t sysfs -o ro sysfs sys
mkdir -p old
pivot_root . old
cd /
eval "$CGROUPS"
# systemd would otherwise add hierarchies, which the whole kernel shares.
[ -e /sys/fs/cgroup/cgroup.controllers ] || mount -o remount,ro /sys/fs/cgroup
umount -l /old
mount --make-rshared /

echo ready
read -r _
exec >>/dev/console 2>&1 </dev/null
if [ "$init" = systemd ]; then
	exec env -i container=testbed /usr/lib/systemd/systemd --unit=multi-user.target --log-target=console
fi
mkdir -p /run/openrc
touch /run/openrc/softlevel
openrc default
while :; do sleep 1000 & wait; done
