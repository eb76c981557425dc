// Package service installs skerry on a host: its program, its settings, and the systemd or OpenRC
// service that runs it. The script, the packages and the fleet all come here.
package service

import (
	"time"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
)

// Role is the command that the service runs.
type Role string

// The roles.
const (
	Server Role = "server"
	Agent  Role = "agent"
)

// The files beside config.yaml.
const (
	ConfigDir  = "/etc/skerry"
	recordFile = ConfigDir + "/service.json"
	envFile    = ConfigDir + "/service.env"
)

// Request is what an installation is asked for. It crosses sudo and SSH on standard input, so that
// no shell and no process list sees a value. What it leaves out stays as it is on the host.
type Request struct {
	Role     Role            `json:"role,omitempty"`
	Settings []config.Change `json:"settings,omitempty"`
	// Owned, unless nil, names the settings that are removed once a later list lacks them.
	Owned  []string `json:"owned"`
	BinDir string   `json:"binDir,omitempty"`

	SkipStart   bool          `json:"skipStart,omitempty"`
	SkipEnable  bool          `json:"skipEnable,omitempty"`
	SkipService bool          `json:"skipService,omitempty"`
	Wait        time.Duration `json:"wait"`
}

// FormatVersion implements datadir.Record.
func (Request) FormatVersion() int { return 1 }

// Installation is what earlier requests have settled.
type Installation struct {
	Role   Role     `json:"role,omitempty"`
	Binary string   `json:"binary,omitempty"`
	Owned  []string `json:"owned,omitempty"`
	// Guessed says that nobody has named the role, so that a URL may still make it an agent's.
	Guessed bool `json:"guessed,omitempty"`
	// DataDir and KubeletRoot let the pods be stopped while the settings cannot be read.
	DataDir     string `json:"dataDir,omitempty"`
	KubeletRoot string `json:"kubeletRoot,omitempty"`
	// User runs the service. It is empty for root.
	User string `json:"user,omitempty"`
	// MadeUser says that the account did not exist before.
	MadeUser bool `json:"madeUser,omitempty"`
}

// FormatVersion implements datadir.Record.
func (Installation) FormatVersion() int { return 1 }

// Installed returns this host's, which is empty if it has none.
func Installed() (Installation, error) {
	record, err := datadir.ReadRecord[Installation](recordFile)
	if record == nil {
		return Installation{}, err
	}
	return *record, nil
}

// Report is a host as the fleet sees it.
type Report struct {
	Role Role   `json:"role,omitempty"`
	Name string `json:"name"`
	IP   string `json:"ip"`
	// ClusterID is empty for a host that has entered no cluster.
	ClusterID string `json:"clusterID,omitempty"`
	// URL is a server's API.
	URL string `json:"url,omitempty"`
	// Version is that of the skerry that last started.
	Version string `json:"skerry,omitempty"`
	// Serving says that a server is in its quorum and serves the API, whatever ails its node.
	Serving bool `json:"serving,omitempty"`
	// Problem is empty when the service runs and is ready.
	Problem string `json:"problem,omitempty"`
	// Changes are what the request would do.
	Changes []string `json:"changes,omitempty"`
}

// FormatVersion implements datadir.Record.
func (Report) FormatVersion() int { return 1 }
