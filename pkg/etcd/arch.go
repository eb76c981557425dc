package etcd

import (
	"fmt"
	"slices"
)

// CheckArch refuses an architecture that etcd does not support, as etcd's own program does and
// its library does not. override is the value of ETCD_UNSUPPORTED_ARCH.
func CheckArch(arch, override string) error {
	if slices.Contains([]string{"amd64", "arm64", "ppc64le", "s390x"}, arch) || override == arch {
		return nil
	}
	return fmt.Errorf("etcd does not support the %[1]s architecture and may lose data on it; run servers on amd64 or arm64, use --datastore-endpoint, or accept the risk with ETCD_UNSUPPORTED_ARCH=%[1]s", arch)
}
