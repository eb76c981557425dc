package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"skerry/pkg/datadir"
	"skerry/pkg/filewatch"
	"skerry/pkg/logging"
	"skerry/pkg/node/containerd"
	"skerry/pkg/node/cri"
	"skerry/pkg/node/images"
	"skerry/pkg/node/network"
	"skerry/pkg/node/payload"
	"skerry/pkg/node/registries"
	"skerry/pkg/supervisor"
)

func (n *Node) hasExternalRuntime() bool { return n.cfg.Runtime.External != "" }

func (n *Node) socket() string { return cmp.Or(n.cfg.Runtime.External, datadir.ContainerdSocket) }

func (n *Node) containerdConfig() containerd.Config {
	return containerd.Config{Dir: n.dir, Options: n.cfg.Runtime, Host: n.facts, OwnCNI: !n.clusterWide().HasFlannel()}
}

// startRuntime returns when the runtime answers and has the images. What it starts ends with ctx.
func (n *Node) startRuntime(ctx context.Context, background *sync.WaitGroup) error {
	programs, err := payload.Builtin()
	if err != nil {
		return err
	}
	// Pods with their own user IDs pass through this directory to their files.
	if err := errors.Join(programs.Install(n.dir.CurrentBin()), os.MkdirAll(datadir.RunDir, 0o711)); err != nil {
		return err
	}
	if n.hasExternalRuntime() || !n.settings.HasFlannel() {
		if err := network.SharePlugins(n.dir); err != nil {
			return fmt.Errorf("putting the CNI plugins into %s: %w", datadir.SystemCNIBin, err)
		}
	}
	if n.hasExternalRuntime() {
		if archives, _ := os.ReadDir(n.dir.Images()); len(archives) > 0 {
			n.log.Warnf("The archives in %s are for the built-in runtime; import them with your runtime's own tool", n.dir.Images())
		}
		return n.awaitRuntime(ctx, 0)
	}

	cfg := n.containerdConfig()
	file, err := registries.Load(n.cfg.Runtime.Registries)
	if err == nil {
		err = cfg.SetRegistries(file)
	}
	if err != nil {
		n.log.Errorf("The registries file is not used, and the last good settings stay: %v", err)
	}
	setup, err := cfg.Write(n.logs)
	if err != nil {
		return err
	}
	background.Go(func() { _ = setup.Child.Run(ctx) }) // only BeforeRestart gives an error
	if err := n.awaitRuntime(ctx, 30*time.Second); err != nil {
		return err
	}
	return n.startImporter(ctx, background, setup.Snapshotter)
}

// awaitRuntime says what it waits for once grace has passed.
func (n *Node) awaitRuntime(ctx context.Context, grace time.Duration) error {
	waiting := logging.Waiting{Log: n.log}
	for began := time.Now(); ; {
		_, err := cri.Ask(ctx, n.socket())
		if err == nil {
			return nil
		}
		pause := 50 * time.Millisecond
		if time.Since(began) >= grace {
			pause = time.Second
			waiting.Say(fmt.Sprintf("Waiting for the container runtime at %s: %v", n.socket(), err))
		}
		if err := supervisor.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (n *Node) startImporter(ctx context.Context, background *sync.WaitGroup, snapshotter string) error {
	conn, err := cri.Dial(n.socket())
	if err != nil {
		return err
	}
	bin := n.dir.CurrentBin()
	importer := images.Importer{
		Store: images.Store{Conn: conn, Socket: n.socket(), Ctr: filepath.Join(bin, "ctr"), Snapshotter: snapshotter},
		Dir:   filewatch.Dir{Path: n.dir.Images()}, PauseProgram: filepath.Join(bin, "pause"), Log: n.logs.For("images"),
	}
	if err := errors.Join(datadir.MkdirAll(n.dir.Images()), importer.Start(ctx)); err != nil {
		return errors.Join(err, conn.Close())
	}
	background.Go(func() {
		defer conn.Close()
		importer.Watch(ctx)
	})
	return nil
}
