package deploy

import (
	"strings"

	"skerry/pkg/config"
)

// action is what a server does about one of its files.
type action int

const (
	leave action = iota
	doApply
	markSkipped
	// yield is for a file of which another server has a newer copy.
	yield
)

// decide never has two servers undo each other: a copy that differs counts only if it is on the
// server whose copy counted before, or is newer than every copy that has counted.
//
// a is nil when there is no Addon. again asks to apply what is this server's, even if it was applied.
func decide(f file, a *addon, server string, again bool) action {
	if f.changing {
		return leave
	}
	if a == nil {
		a = &addon{Spec: addonSpec{Server: server}}
	}
	// Only the holder of the lease has built-in files.
	own := a.Spec.Server == server || strings.HasPrefix(f.name, builtinPrefix)
	same := a.Spec.Checksum == f.checksum
	switch {
	case f.skip && own && a.Status.State != skipped:
		return markSkipped
	case f.skip:
		return leave
	case own && (again || !same || a.Status.State != applied):
		return doApply
	case own:
		return leave
	case a.Spec.Checksum == "" || same && (a.Status.State == failed || a.Status.State == orphaned):
		return doApply
	case same:
		return leave
	case f.modified.After(a.Spec.Modified.Time):
		return doApply
	}
	return yield
}

// isDisabled reports whether --disable names the Addon. The name of a built-in part means that
// part, so that the user's own file of that name can take its place.
func isDisabled(name string, disabled config.Disabled) bool {
	switch name {
	case builtinPrefix + config.CoreDNS:
		return disabled.Has(config.CoreDNS)
	case config.CoreDNS, config.KubeProxy:
		return false
	}
	return disabled.Has(name) && !strings.HasPrefix(name, builtinPrefix)
}
