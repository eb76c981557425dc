// Package kubectl runs upstream's kubectl.
package kubectl

import (
	"os"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // as upstream's main package does
	"k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	"k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"
)

// Run takes over the process, as kubectl expects to. On failure it exits with kubectl's own code.
func Run(args []string) {
	// etcdctl turns this on for the whole binary, and `kubectl del` must not mean delete.
	cobra.EnablePrefixMatching = false
	os.Args = append([]string{"kubectl"}, args...)
	_, _ = logs.GlogSetter(cmd.GetLogVerbosity(os.Args)) // kubectl itself reports a bad -v
	util.CheckErr(cli.RunNoErrOutput(cmd.NewDefaultKubectlCommand()))
}
