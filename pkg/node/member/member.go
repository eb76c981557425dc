// Package member makes this host a node of a cluster and keeps it one: its certificates, and what it
// remembers of the cluster and its servers.
package member

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/datadir"
	"skerry/pkg/join"
	"skerry/pkg/logging"
	"skerry/pkg/pki"
	"skerry/pkg/supervisor"
	"skerry/pkg/token"
	"skerry/pkg/version"
)

// record is the last View that a server gave.
type record struct{ join.View }

func (record) FormatVersion() int { return 1 }

// Remembered returns what the data directory's node knows of its cluster, or nil if it has none.
func Remembered(dir datadir.Dir) (*join.View, error) {
	r, err := datadir.ReadRecord[record](dir.Membership())
	if r == nil {
		return nil, err
	}
	return &r.View, nil
}

// Member is this host as a node. It is not for use by several goroutines at once.
type Member struct {
	Files pki.NodeFiles
	Name  string
	IP    netip.Addr
	// URLs are the servers that the user named.
	URLs  []string
	Token token.Token
	// Own is set on a server. It reaches that server, with the server's own certificate.
	Own *join.Client
	// Accept may refuse a cluster before the node first enrols in it.
	Accept func(context.Context, join.View) error
	// Now is this host's clock.
	Now func() time.Time
	Log *logrus.Entry

	view *join.View
	// confirmed says that a server has, in this process, accepted this machine under its name.
	confirmed bool
	waiting   logging.Waiting
}

// Open reads what is stored, and refuses settings with which the node could never enrol.
func (m *Member) Open() (err error) {
	m.waiting.Log = m.Log
	if m.view, err = Remembered(m.Files.Dir); m.Own != nil && !datadir.IsNewerFormat(err) {
		return nil
	}
	if err != nil {
		return err
	}
	_, noIdentity := m.Files.Load(m.Name, m.Now())
	switch {
	case len(m.Servers()) == 0:
		return errors.New("an agent needs --server URL, the address of one of its cluster's servers")
	case m.view == nil && m.Token.IsZero():
		return errors.New("SKERRY_TOKEN is required to join a cluster; run `skerry token create` on a server, or copy its server/agent-token")
	case noIdentity != nil && m.Token.IsZero():
		return fmt.Errorf("%w; give --token to get new ones", noIdentity)
	case m.view != nil && m.Token.IsFull() && m.view.CAHash != m.Token.CAHash:
		return m.otherCluster()
	}
	return nil
}

func (m *Member) otherCluster() error {
	return join.Refuse("this host is a node of another cluster than the one that it was given; correct --server and the token, or to move it, reboot without skerry and delete %s", m.Files.Dir.Agent())
}

// View is the cluster as the node last saw it, or nil before it first enrols.
func (m *Member) View() *join.View { return m.view }

// Servers lists those that the user named, and then all that are known.
func (m *Member) Servers() []string {
	urls := slices.Clone(m.URLs)
	if m.view != nil {
		urls = append(urls, slices.DeleteFunc(slices.Clone(m.view.Servers), func(url string) bool { return slices.Contains(m.URLs, url) })...)
	}
	return urls
}

// Identity returns the stored certificate.
func (m *Member) Identity() (pki.NodeIdentity, error) { return m.Files.Load(m.Name, m.Now()) }

// Enrol gets new certificates. While no server answers it waits; but after patience it makes do with
// certificates that are still good, so that static pods run without the cluster.
func (m *Member) Enrol(ctx context.Context, patience time.Duration) error {
	if err := pki.AwaitClock(ctx, m.Now, m.waiting.Say); err != nil {
		return err
	}
	began := time.Now()
	for round := 0; ; round++ {
		// A server's own start is no news.
		quiet := m.Own != nil && time.Since(began) < patience
		err := m.tryAll(ctx, m.Servers(), quiet)
		if err == nil || join.IsRefusal(err) || ctx.Err() != nil {
			return err
		}
		if id, err := m.Identity(); err == nil && id.Serves(m.IP) && m.view != nil && time.Since(began) > patience {
			m.Log.Warn("No server has answered, so the node starts with what it knew before; its pods keep running")
			return nil
		}
		pause := min(100*time.Millisecond*time.Duration(round/50+1), 2*time.Second)
		if m.Own == nil {
			pause = min(500*time.Millisecond*time.Duration(round/4+1), 3*time.Second)
		}
		if err := supervisor.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// tryAll returns a refusal only if no server accepts.
func (m *Member) tryAll(ctx context.Context, urls []string, quiet bool) error {
	if m.Own != nil {
		urls = []string{m.Own.URL()}
	}
	var failure error
	for _, url := range urls {
		err := m.try(ctx, url)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !join.IsRefusal(err) && !quiet {
			m.waiting.Say(fmt.Sprintf("Waiting for %s: %v", url, err))
		}
		if !join.IsRefusal(failure) {
			failure = err
		}
	}
	return failure
}

func (m *Member) try(ctx context.Context, url string) error {
	if m.Own != nil {
		return m.enrolWith(ctx, *m.Own)
	}
	if id, err := m.Identity(); err == nil && m.view != nil {
		err := m.enrolWith(ctx, join.NewNodeClient(id).At(url))
		if join.IsStranger(err) {
			// Whatever has a server's address now must not end the node.
			return errors.New(err.Error())
		}
		if !join.IsRefusal(err) || m.Token.IsZero() {
			return err
		}
	}
	if m.Token.IsZero() {
		return join.Refuse("this node's certificate has expired; give --token to get a new one")
	}
	client, err := join.LoginAsNode(ctx, url, m.Token, m.Now)
	if err != nil {
		return err
	}
	view, err := client.View(ctx)
	switch {
	case err != nil:
		return err
	case m.view != nil && m.view.ClusterID != view.ClusterID:
		return m.otherCluster()
	case m.view == nil:
		if err := m.Accept(ctx, view); err != nil {
			return join.Refuse("%v", err)
		}
	}
	return m.enrolWith(ctx, client)
}

func (m *Member) enrolWith(ctx context.Context, client join.Client) error {
	// The key is stored first, since the name is bound to it even if the reply is lost.
	hadKey, hadDir := datadir.Exists(m.Files.Key()), datadir.Exists(m.Files.Dir.Agent())
	request, err := m.Files.Request()
	if err != nil {
		return join.Refuse("%v", err)
	}
	enrolment, err := client.Enrol(ctx, join.Applicant{Name: m.Name, IP: m.IP, Request: request, Versions: version.Current()})
	if join.IsRefusal(err) && !hadKey {
		_ = datadir.Remove(filepath.Dir(m.Files.Key())) // a key that nothing is bound to does no harm
		if !hadDir {
			_ = os.Remove(m.Files.Dir.Agent())
		}
	}
	if err != nil {
		return err
	}
	if err := m.Files.Install(enrolment.Certificates); err != nil {
		return err
	}
	m.confirmed = true
	return m.remember(enrolment.View)
}

func (m *Member) remember(view join.View) error {
	m.view = &view
	return datadir.WriteRecord(m.Files.Dir.Membership(), record{view})
}

// Refresh asks the first of the servers that answers what has changed, and renews the certificates
// when they are due. Only a refusal is final.
func (m *Member) Refresh(ctx context.Context, urls []string) error {
	id, err := m.Identity()
	if err != nil || !m.confirmed || id.IsDue(m.Now()) {
		return m.tryAll(ctx, urls, true)
	}
	for _, url := range urls {
		var view join.View
		if view, err = join.NewNodeClient(id).At(url).View(ctx); err == nil {
			return m.remember(view)
		}
	}
	// The cause is not wrapped, since a refusal would end the node.
	return fmt.Errorf("no server answers: %s", err.Error())
}
