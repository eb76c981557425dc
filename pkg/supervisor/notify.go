package supervisor

import (
	"net"
	"os"
)

const notifySocket = "NOTIFY_SOCKET"

// Notifier speaks to systemd.
type Notifier struct {
	socket string
	// Environ is the environment as it was, for a restart of the core.
	Environ []string
}

// TakeNotifier takes the socket out of the environment, because the API server, the kubelet and
// containerd would each use it to say that skerry is ready.
func TakeNotifier() Notifier {
	n := Notifier{socket: os.Getenv(notifySocket), Environ: os.Environ()}
	_ = os.Unsetenv(notifySocket) // the name is valid
	return n
}

// Send ignores failure, as sd_notify's callers do: systemd notices silence by itself.
func (n Notifier) Send(state string) {
	if n.socket == "" {
		return
	}
	if conn, err := net.Dial("unixgram", n.socket); err == nil {
		_, _ = conn.Write([]byte(state))
		_ = conn.Close()
	}
}
