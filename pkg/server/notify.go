package server

import (
	"net"
	"os"
)

const notifySocket = "NOTIFY_SOCKET"

// notifier speaks to systemd. It takes the socket out of the environment, because the API server
// would use it to say that it is ready before it is.
type notifier struct {
	socket string
	// environ is the environment as it was, for a restart of the core.
	environ []string
}

func takeNotifier() notifier {
	n := notifier{socket: os.Getenv(notifySocket), environ: os.Environ()}
	_ = os.Unsetenv(notifySocket) // the name is valid
	return n
}

// send ignores failure, as sd_notify's callers do: systemd notices silence by itself.
func (n notifier) send(state string) {
	if n.socket == "" {
		return
	}
	if conn, err := net.Dial("unixgram", n.socket); err == nil {
		_, _ = conn.Write([]byte(state))
		_ = conn.Close()
	}
}
