package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/service"
	"skerry/pkg/snapshot"
	"skerry/pkg/status"
	"skerry/pkg/teardown"
)

func (r *run) uninstallCommand() *cli.Command {
	return &cli.Command{
		Name: "uninstall", Usage: "Leave the cluster, and remove skerry and its data but for snapshots, volumes and the token", Action: r.rootOnly(runUninstall),
		Flags: toolFlags(nil, yesFlag(), purgeFlag(), forceFlag(),
			&cli.BoolFlag{Name: "keep-data", Usage: "Only stop the pods and remove the service, as removing the package does", DisableDefaultText: true}),
	}
}

func purgeFlag() cli.Flag {
	return &cli.BoolFlag{Name: "purge", Usage: "Delete the snapshots, the volumes and the token too", DisableDefaultText: true}
}

func forceFlag() cli.Flag {
	return &cli.BoolFlag{Name: "force", Usage: "Go on although a server can neither leave its cluster nor save a last snapshot", DisableDefaultText: true}
}

func runUninstall(c *cli.Context, h host) error {
	ctx, purge := c.Context, c.Bool("purge")
	installed, err := service.Installed()
	if err != nil {
		return err
	}
	if installed.Role == "" && service.RoleOf(h.DataDir) == "" && !h.DataDirIsDefault {
		return fmt.Errorf("%s is not a data directory of skerry's; correct --data-dir", h.DataDir)
	}
	if c.Bool("keep-data") {
		return errors.Join(h.killall(ctx), service.RemoveService(ctx))
	}
	what := fmt.Sprintf("This takes the host out of its cluster, and deletes its pods, %s and %s", service.ConfigDir, h.DataDir)
	if !purge {
		what += " but for snapshots, volumes and the token"
	}
	if err := confirm(ctx, c, what); err != nil {
		return err
	}

	node, _ := h.DataDir.ReadLocalNode()
	snapshots, _ := h.snapshots() // a server on an external datastore has none
	others, err := h.leave(ctx, !purge)
	if err != nil && !c.Bool("force") {
		return fmt.Errorf("nothing was removed: %w; or add --force", err)
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "Going on because of --force: %v\n", err)
	}
	if err := h.killall(ctx); err != nil {
		return err
	}
	if node != nil && (service.RoleOf(h.DataDir) == service.Agent || len(others) > 0 && !h.deleteNode(ctx, node.Name, others)) {
		fmt.Printf("To finish, run `skerry kubectl delete node %s` on a server.\n", node.Name)
	}
	if err := errors.Join(service.RemoveService(ctx), h.removeData(snapshots.Dir, purge), installed.RemoveAccount(ctx)); err != nil {
		return err
	}
	// These come last, so that a run that has failed can be repeated.
	if _, err := teardown.RemoveTree(service.ConfigDir, snapshots.Dir); err != nil {
		return err
	}
	if err := installed.RemoveProgram(); err != nil {
		return err
	}
	if installed.Binary == "" || installed.IsPackaged() {
		fmt.Println("skerry is uninstalled, but for its binary; remove that as it came, perhaps with the package manager.")
	} else {
		fmt.Println("skerry is uninstalled.")
	}
	return nil
}

// leave takes a server out of etcd, and returns the URLs of the others. The last server saves a snapshot instead.
func (h host) leave(ctx context.Context, snapshotIfLast bool) (others []string, err error) {
	stamp, errStamp := bootstrap.ReadStamp(h.DataDir)
	local, errLocal := h.DataDir.ReadLocal()
	switch err := errors.Join(errStamp, errLocal); {
	case err != nil:
		return nil, fmt.Errorf("%w; mend that", err)
	case stamp != nil && stamp.Removed, stamp == nil && !datadir.Exists(h.DataDir.Etcd()):
		return nil, nil
	case local == nil:
		return nil, fmt.Errorf("%s holds a member that has not started here; start it, so that it can leave", h.DataDir)
	}
	client, err := h.client()
	if err != nil {
		return nil, err
	}
	// A server that is stopped asks the others, with its certificate.
	urls := []string{local.URL}
	peers, _ := bootstrap.ReadPeers(h.DataDir)
	for _, p := range peers {
		urls = append(urls, p.URL)
	}
	var report status.Report
	for _, url := range urls {
		if report, err = client.At(url).Status(ctx); err == nil && report.Quorum {
			client = client.At(url)
			break
		}
	}
	for _, s := range report.AllServers() {
		if s.Name != local.Name {
			others = append(others, s.URL)
		}
	}
	_, isMember := report.Server(local.Name)
	switch isLast := len(others) == 0 && (report.Quorum || len(peers) == 0); {
	case isLast && (!snapshotIfLast || local.External):
		return nil, nil
	case isLast:
		return nil, h.saveLast(ctx, local.Name)
	case !report.Quorum:
		return nil, errors.New("this server cannot leave etcd, because it reaches no quorum, and the others may need it for theirs; start them")
	case isMember:
		if err := client.Remove(ctx, local.Name); err != nil {
			return nil, fmt.Errorf("this server cannot leave etcd: %w", err)
		}
		fmt.Printf("%s has left the cluster.\n", local.Name)
	}
	return others, nil
}

func (h host) saveLast(ctx context.Context, name string) error {
	client, errClient := h.client()
	store, errStore := h.snapshots()
	if err := errors.Join(errClient, errStore); err != nil {
		return err
	}
	info, err := store.Save(ctx, snapshot.SaveRequest{Name: "uninstall", Node: name, Open: client.Snapshot})
	if err != nil {
		return fmt.Errorf("this is the cluster's last server, and it could not save a snapshot (%w); start it", err)
	}
	fmt.Printf("This was the cluster's last server, so it has saved the snapshot %s.\n", info.Name)
	return nil
}

func (h host) deleteNode(ctx context.Context, name string, servers []string) bool {
	return slices.ContainsFunc(servers, func(url string) bool {
		kube, err := h.admin(url)
		if err == nil {
			err = kube.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
		}
		return err == nil || apierrors.IsNotFound(err)
	})
}

func (h host) removeData(snapshots string, purge bool) error {
	data := teardown.Data{Host: h.teardown(), Snapshots: snapshots, Purge: purge}
	if token, err := os.ReadFile(h.DataDir.Token()); err == nil && !purge {
		if err := datadir.WriteFile(h.DataDir.KeptToken(h.clusterID()), token, 0o600); err != nil {
			return err
		}
	}
	kept, mounts, err := data.Remove()
	for _, path := range kept {
		fmt.Printf("Kept %s\n", path)
	}
	for _, path := range mounts {
		fmt.Printf("Left %s as it is, because something is mounted there\n", path)
	}
	return err
}
