package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry/pkg/datadir"
)

func checkKernel(ctx context.Context, p Plan, facts Facts) Finding {
	const name = "kernel"
	const modules = "install the extra modules of the running kernel (on Ubuntu, linux-modules-extra-$(uname -r)), or reboot if the kernel was just upgraded"
	ownNetwork := p.Settings != nil && !p.Settings.HasFlannel()
	var links []netlink.Link
	if !ownNetwork {
		links = append(links, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "b"}}, &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "v"}, PeerName: "w"})
	}
	if p.Settings != nil && p.Settings.FlannelBackend == "vxlan" {
		links = append(links, &netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: "x"}, VxlanId: 1})
	}
	missing, err := tryLinks(links)
	switch {
	case err != nil:
		return Finding{name, Failed, fmt.Sprintf("this process may not make namespaces (%v)", err), "run it outside a container, or in a privileged one"}
	case len(missing) > 0:
		return Finding{name, Failed, "the kernel cannot make these network devices: " + strings.Join(missing, ", "), modules}
	case !ownNetwork && !datadir.Exists(bridgeSysctl) && run(ctx, "modprobe", "-D", "br_netfilter") == "":
		return Finding{name, Failed, "the kernel lacks the br_netfilter module, which Services need", modules}
	case !datadir.Exists("/dev/kmsg") && !facts.InUserNamespace:
		return Finding{name, Failed, "there is no /dev/kmsg, which the kubelet reads", "pass it into this container, or run `ln -s /dev/console /dev/kmsg`"}
	case !strings.Contains(read("/proc/self/status"), "Seccomp:"):
		return Finding{name, Warning, "the kernel has no seccomp, so pods that ask for a profile cannot start", "boot one with CONFIG_SECCOMP_FILTER"}
	}
	return Finding{name, OK, "Linux " + read("/proc/sys/kernel/osrelease") + " has what pods need", ""}
}

// tryLinks returns the types of the devices that cannot be made. Making them, in a network
// namespace that is then thrown away, is the one test that holds for modules and built-ins alike.
func tryLinks(links []netlink.Link) (missing []string, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread is given back only once it is home again. Otherwise it ends with this goroutine.
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer home.Close()
		if err = unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return
		}
		for _, link := range links {
			link.Attrs().TxQLen = -1
			if failure := netlink.LinkAdd(link); errors.Is(failure, unix.EPERM) {
				err = failure
			} else if failure != nil {
				missing = append(missing, link.Type())
			}
		}
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return missing, err
}
