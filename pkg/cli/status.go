package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"skerry/pkg/etcd"
	"skerry/pkg/snapshot"
	"skerry/pkg/status"
	"skerry/pkg/supervisor"
)

// statusOutput is the report, with what only this host's disk knows.
type statusOutput struct {
	status.Report
	NewestSnapshot *snapshot.Info `json:"newestSnapshot,omitempty"`
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "Show the cluster's health; exit with 0 only when it is healthy",
		Flags: toolFlags(nil, outputFlag(),
			&cli.DurationFlag{Name: "wait", Usage: "Wait up to `DURATION`, such as 2m, for the cluster to be healthy", DefaultText: "no wait"}),
		Action: runStatus,
	}
}

func runStatus(c *cli.Context) error {
	h, err := findHost(c)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(c.Duration("wait"))
	report, err := h.status(c.Context)
	for !report.Healthy && time.Now().Before(deadline) {
		_ = supervisor.Sleep(c.Context, 250*time.Millisecond)
		report, err = h.status(c.Context)
	}
	if err != nil && !wantsJSON(c) {
		return err
	}
	out := statusOutput{Report: report}
	if err != nil {
		// A script gets the same shape whether or not the server is up.
		out.Report = status.Report{Members: []status.Member{}, Problems: []string{err.Error()}, Warnings: []string{}}
	}
	if store, err := h.snapshots(); err == nil {
		if list, _ := store.List(); len(list) > 0 {
			out.NewestSnapshot = &list[len(list)-1]
		}
	}
	if !wantsJSON(c) {
		printStatus(os.Stdout, out)
	} else if err := printJSON(out); err != nil {
		return err
	}
	if err == nil && !report.Healthy {
		return errReported
	}
	return err
}

func (h host) status(ctx context.Context) (status.Report, error) {
	client, err := h.client()
	if err != nil {
		return status.Report{}, err
	}
	report, err := client.Status(ctx)
	return report, explainDown(client.URL(), err)
}

func printStatus(w io.Writer, out statusOutput) {
	verdict := "healthy"
	if !out.Healthy {
		verdict = "NOT healthy"
	}
	fmt.Fprintf(w, "Cluster %s is %s.\n", out.ClusterID, verdict)
	switch {
	case !out.Quorum:
	case out.External:
		fmt.Fprintf(w, "%d more of the external datastore's members may fail.\n", out.CanLose)
	case out.CanLose == 0:
		fmt.Fprintln(w, "No more servers may fail.")
	case out.CanLose == 1:
		fmt.Fprintln(w, "1 more server may fail.")
	default:
		fmt.Fprintf(w, "%d more servers may fail.\n", out.CanLose)
	}

	var expiry time.Time
	servers := [][]string{{"SERVER", "HEALTH", "CONTROLLERS", "SKERRY", "KUBERNETES"}}
	members := [][]string{{"MEMBER", "ROLE", "HEALTH", "CONTROLLERS", "SKERRY", "KUBERNETES", "ETCD", "DATABASE", "TLS"}}
	note := func(s status.Server) {
		if at := s.CertificatesExpire; !at.IsZero() && (expiry.IsZero() || at.Before(expiry)) {
			expiry = at
		}
	}
	for _, m := range out.Members {
		note(m.Server)
		members = append(members, []string{
			m.Name, string(m.Role), health(m.Server), running(m.Controllers),
			m.Versions.Skerry, m.Versions.Kubernetes, m.Versions.Etcd, size(m.DBSize), tlsSummary(m),
		})
	}
	for _, s := range out.Servers {
		note(s)
		servers = append(servers, []string{s.Name, health(s), running(s.Controllers), s.Versions.Skerry, s.Versions.Kubernetes})
	}
	for _, table := range [][][]string{servers, members} {
		if len(table) > 1 {
			fmt.Fprintln(w)
			printTable(w, table)
		}
	}

	fmt.Fprintln(w)
	if s := out.NewestSnapshot; s != nil {
		fmt.Fprintf(w, "Newest snapshot on this host: %s, %s\n", s.Name, humanize.Time(s.CreatedAt))
	} else if !out.External {
		fmt.Fprintln(w, "Newest snapshot on this host: none; take one with `skerry etcd-snapshot save`")
	}
	if !expiry.IsZero() {
		fmt.Fprintf(w, "Certificates: valid until %s\n", expiry.Format(time.DateOnly))
	}
	for _, problem := range out.Problems {
		fmt.Fprintf(w, "Problem: %s.\n", problem)
	}
	for _, warning := range out.Warnings {
		fmt.Fprintf(w, "Warning: %s.\n", warning)
	}
}

func health(s status.Server) string {
	if s.Healthy {
		return "healthy"
	}
	return "unhealthy"
}

func running(on bool) string {
	if on {
		return "running"
	}
	return ""
}

func tlsSummary(m status.Member) string {
	if m.PeerTLS == m.ClientTLS || m.PeerTLS == etcd.Security("") {
		return string(m.ClientTLS)
	}
	return fmt.Sprintf("client:%s,peer:%s", m.ClientTLS, m.PeerTLS)
}
