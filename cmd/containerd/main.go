// Command containerd is the one that skerry embeds: upstream's, with all its plugins, which gives
// back the memory of its start as skerry's own processes do.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	_ "github.com/containerd/containerd/v2/cmd/containerd/builtins" // each plugin registers itself
	"github.com/containerd/containerd/v2/cmd/containerd/command"

	"skerry/pkg/memory"
)

func main() {
	time.AfterFunc(memory.SettleTime, memory.Release)
	if err := command.App().Run(context.Background(), os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "containerd:", err)
		os.Exit(1)
	}
}
