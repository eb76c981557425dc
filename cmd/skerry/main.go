// Command skerry is a Kubernetes server in one file.
package main

import (
	"os"

	"skerry/pkg/cli"
)

func main() { os.Exit(cli.Main(cli.TakeArgs())) }
