package cli

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"skerry/pkg/snapshot"
)

func (r *run) snapshotCommand() *cli.Command {
	dir := []string{"etcd-snapshot-dir"}
	return &cli.Command{
		Name:  "etcd-snapshot",
		Usage: "Save, list, delete and restore snapshots",
		Subcommands: []*cli.Command{
			{
				Name: "save", Usage: "Save a snapshot of the running server",
				Flags: toolFlags([]string{"etcd-snapshot-dir", "etcd-snapshot-name", "etcd-snapshot-compress"}, outputFlag()), Action: runSave,
			},
			{Name: "list", Aliases: []string{"ls"}, Usage: "List this host's snapshots", Flags: toolFlags(dir, outputFlag()), Action: runList},
			{Name: "delete", ArgsUsage: "SNAPSHOT...", Usage: "Delete snapshots, by name or path", Flags: toolFlags(dir, yesFlag()), Action: runDelete},
			r.restoreCommand(),
		},
	}
}

func findStore(c *cli.Context) (host, snapshot.Store, error) {
	h, err := findHost(c)
	if err != nil {
		return host{}, snapshot.Store{}, err
	}
	store, err := h.snapshots()
	return h, store, err
}

func runSave(c *cli.Context) error {
	h, store, err := findStore(c)
	if err != nil {
		return err
	}
	local, err := h.local()
	if err != nil {
		return err
	}
	client, err := h.client()
	if err != nil {
		return err
	}
	if store.Dir == string(h.DataDir) {
		return fmt.Errorf("%s is the data directory, which the server has locked; choose another --dir", store.Dir)
	}
	// A server's snapshot flags are the defaults of the commands beside it.
	settings := h.Snapshots
	if !h.values.IsSet("etcd-snapshot-name") && local.SnapshotName != "" {
		settings.Name = local.SnapshotName
	}
	if !h.values.IsSet("etcd-snapshot-compress") {
		settings.Compress = local.SnapshotCompress
	}
	ctx, stop := interruptible(c)
	defer stop()
	progress, done := showProgress()
	info, err := store.Save(ctx, snapshot.SaveRequest{Name: settings.Name, Node: local.Name, Compress: settings.Compress, Open: client.Snapshot, Progress: progress})
	done()
	if err != nil {
		return explainDown(client.URL(), err)
	}
	fmt.Fprintf(os.Stderr, "Saved. Copy it off this host, and keep the token (%s) safe too: a snapshot cannot be restored without it.\n", h.DataDir.Token())
	return printSnapshots(c, []snapshot.Info{info})
}

func runList(c *cli.Context) error {
	_, store, err := findStore(c)
	if err != nil {
		return err
	}
	list, err := store.List()
	if err != nil {
		return err
	}
	return printSnapshots(c, list)
}

func printSnapshots(c *cli.Context, list []snapshot.Info) error {
	if wantsJSON(c) {
		return printJSON(list)
	}
	rows := [][]string{{"NAME", "LOCATION", "SIZE", "CREATED", "REVISION"}}
	for _, s := range list {
		revision := "unknown"
		if s.Revision > 0 {
			revision = strconv.FormatInt(s.Revision, 10)
		}
		rows = append(rows, []string{s.Name, s.Location, size(s.Size), s.CreatedAt.Format(time.RFC3339), revision})
	}
	printTable(os.Stdout, rows)
	return nil
}

func runDelete(c *cli.Context) error {
	if c.NArg() == 0 {
		return usagef("`skerry etcd-snapshot delete` takes the snapshots' names; `skerry etcd-snapshot list` shows them")
	}
	_, store, err := findStore(c)
	if err != nil {
		return err
	}
	var paths []string
	for _, ref := range c.Args().Slice() {
		path, err := store.FindOwn(ref)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}
	if err := confirm(c.Context, c, "This deletes "+strings.Join(paths, " and ")); err != nil {
		return err
	}
	for _, path := range paths {
		if err := snapshot.Delete(path); err != nil {
			return err
		}
		fmt.Printf("Deleted %s.\n", path)
	}
	return nil
}
