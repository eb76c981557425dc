package version

import (
	"fmt"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

// CheckUpgrade refuses data that last ran under a Kubernetes from which this one cannot take over.
// last is empty for data that does not say.
func (s Set) CheckUpgrade(last string) error {
	from, errFrom := utilversion.ParseGeneric(last)
	to, errTo := utilversion.ParseGeneric(s.Kubernetes)
	switch known := errFrom == nil && errTo == nil; {
	case known && from.Major() == to.Major() && from.Minor()+1 < to.Minor():
		return fmt.Errorf("it last ran Kubernetes %s and this skerry has %s, which skips a minor version; first install a skerry with Kubernetes v%d.%d",
			last, s.Kubernetes, from.Major(), from.Minor()+1)
	case known && (from.Major() != to.Major() || from.Minor() > to.Minor()):
		return fmt.Errorf("it last ran a newer skerry, with Kubernetes %s, and this one has %s; use the newer one, or restore a snapshot from before the upgrade into an empty data directory",
			last, s.Kubernetes)
	}
	return nil
}
