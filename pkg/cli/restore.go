package cli

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"skerry/pkg/etcd"
	"skerry/pkg/hostnet"
	"skerry/pkg/logging"
	"skerry/pkg/snapshot"
)

func (r *run) restoreCommand() *cli.Command {
	return &cli.Command{
		Name: "restore", ArgsUsage: "SNAPSHOT", Usage: "Make this stopped or empty server the only member of the cluster in a snapshot",
		Flags: withServerFlags(toolFlags([]string{"token", "token-file", "node-name", "node-ip", "etcd-peer-port", "etcd-snapshot-dir"}, yesFlag(),
			&cli.BoolFlag{Name: "force", Usage: "Restore although the cluster's servers still have quorum", DisableDefaultText: true})),
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 || c.Args().First() == "" {
				return usagef("`skerry etcd-snapshot restore` takes one snapshot's name or path")
			}
			h, err := findHost(c)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(c)
			defer stop()
			return restore(ctx, c, logging.New(os.Stderr, h.LogFormat, h.Debug), restoreOptions{source: c.Args().First(), force: c.Bool("force"), ask: true})
		},
	}
}

type restoreOptions struct {
	// source is a snapshot's name or path. If it is empty, this is a reset.
	source     string
	force, ask bool
}

func restore(ctx context.Context, c *cli.Context, logs *logging.Stream, opts restoreOptions) error {
	req, err := restoreRequest(c, opts.source)
	if err != nil {
		return err
	}
	logs.CaptureGlobals("restore")
	logs.OnFatal(func(cause string) {
		// etcd has no part in the swap, so nothing has been committed.
		_ = os.RemoveAll(req.Dir.Staging())
		fmt.Fprintf(os.Stderr, "skerry: the data could not be read (%s), and nothing was changed; try another snapshot or another server\n", cause)
		os.Exit(exitFailure)
	})
	progress, done := showProgress()
	req.Force, req.Progress, req.Log = opts.force, progress, logs.Zap("etcd")
	if opts.ask {
		req.Confirm = func() error {
			return confirm(ctx, c, fmt.Sprintf("This replaces the data in %s with the snapshot's, and sets the present data aside", req.Dir))
		}
	}
	outcome, err := snapshot.Restore(ctx, req)
	done()
	if err != nil {
		return err
	}

	if opts.source == "" {
		fmt.Printf("Reset the cluster %s, with all of this server's data, to the one member %s.\n", outcome.ClusterID, req.Self.Name)
	} else {
		fmt.Printf("Restored the cluster %s from %s, with the one member %s.\n", outcome.ClusterID, req.Path, req.Self.Name)
	}
	if len(outcome.Kept) > 0 {
		fmt.Printf("What was here before is kept in %s; delete it when you no longer need it.\n", strings.Join(outcome.Kept, " and "))
	}
	fmt.Println("Now start `skerry server` here, without --cluster-reset.")
	if len(outcome.Others) > 0 {
		fmt.Printf("To bring back %s: stop each, move its server/db/etcd away, and start it with --server naming this one.\n", strings.Join(outcome.Others, ", "))
	}
	return nil
}

func restoreRequest(c *cli.Context, source string) (snapshot.Request, error) {
	_, cfg, err := loadServer(c)
	if err != nil {
		return snapshot.Request{}, err
	}
	h, store, err := findStore(c)
	if err != nil {
		return snapshot.Request{}, err
	}
	if err := etcd.CheckArch(runtime.GOARCH, os.Getenv("ETCD_UNSUPPORTED_ARCH")); err != nil {
		return snapshot.Request{}, err
	}
	addrs, err := hostnet.Resolve(cfg)
	if err != nil {
		return snapshot.Request{}, err
	}
	// The name and address are first guesses: the server corrects both when it starts.
	member := etcd.Config{Name: cfg.Node.Name, Peer: netip.AddrPortFrom(addrs.Node, cfg.Etcd.PeerPort)}
	if local, err := h.local(); err == nil && !h.values.IsSet("node-name") {
		member.Name = local.Name
	}
	req := snapshot.Request{Dir: cfg.DataDir, Token: cfg.Token, Wishes: cfg.Wishes, Self: etcd.Peer{Name: member.Name, URL: member.PeerURL()}, Now: time.Now()}
	if source != "" {
		req.Path, err = store.Find(source)
	}
	return req, err
}
