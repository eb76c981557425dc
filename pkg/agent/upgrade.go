package agent

import (
	"fmt"

	"skerry/pkg/datadir"
	"skerry/pkg/version"
)

// Versions are this binary's, as a data directory records them.
func Versions() datadir.Versions {
	current := version.Current()
	return datadir.Versions{Skerry: current.Skerry, Kubernetes: current.Kubernetes}
}

// CheckUpgrade refuses a data directory that this binary cannot take over.
func CheckUpgrade(dir datadir.Dir) error {
	last, err := dir.LastVersions()
	if err != nil {
		return err
	}
	if err := version.Current().CheckUpgrade(last.Kubernetes); err != nil {
		return fmt.Errorf("cannot use %s: %w", dir, err)
	}
	return nil
}
