// Package upstream holds what running any Kubernetes program as a library takes: its flags, and
// the state that it expects its process to have.
package upstream

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	basecompatibility "k8s.io/component-base/compatibility"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // as upstream's main packages do
	_ "k8s.io/component-base/metrics/prometheus/version"

	"skerry/pkg/config"
)

// SetFlags applies the policy and the user's args to a program's flags.
func SetFlags(sets cliflag.NamedFlagSets, policy config.ArgPolicy, user config.Args) error {
	flags := pflag.NewFlagSet(policy.Setting, pflag.ContinueOnError)
	// pflag would say there that a flag is deprecated, outside the log.
	flags.SetOutput(io.Discard)
	for _, set := range sets.FlagSets {
		flags.AddFlagSet(set)
	}
	var known []string
	flags.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	// The log is skerry's.
	policy.Forbidden = slices.Concat(policy.Forbidden, []string{"logging-format", "log-", "vmodule"})
	if err := policy.Apply(user, known, flags.Set); err != nil {
		return err
	}
	for _, arg := range user {
		namesFile := arg.Key == "config" || strings.HasSuffix(arg.Key, "-config") || strings.HasSuffix(arg.Key, "-file")
		if _, err := os.Stat(arg.Value); namesFile && arg.Value != "" && err != nil {
			return fmt.Errorf("--%s: %s names a file that cannot be used: %w", policy.Setting, arg.Key, err)
		}
	}
	return nil
}

// OneSet is the flags of a program that does not group them.
func OneSet(add func(*pflag.FlagSet)) (cliflag.NamedFlagSets, *pflag.FlagSet) {
	var sets cliflag.NamedFlagSets
	flags := sets.FlagSet("all")
	add(flags)
	return sets, flags
}

// ScratchRegistry returns feature gates and versions of their own, so that checking one program's
// flags leaves no mark on another in the same process.
func ScratchRegistry() (basecompatibility.ComponentGlobalsRegistry, error) {
	registry := basecompatibility.NewComponentGlobalsRegistry()
	err := registry.Register(basecompatibility.DefaultKubeComponent, compatibility.DefaultBuildEffectiveVersion(), feature.DefaultMutableFeatureGate.DeepCopy())
	return registry, err
}

// Activate puts the parsed feature gates into force, and publishes them as metrics.
func Activate(registry basecompatibility.ComponentGlobalsRegistry) error {
	if err := registry.Set(); err != nil {
		return err
	}
	feature.DefaultMutableFeatureGate.AddMetrics()
	registry.AddMetrics()
	return nil
}
