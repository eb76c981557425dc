package fleet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"skerry/pkg/shell"
)

// The fleet runs OpenSSH's own client, which alone reads all of a user's configuration, keys and
// known hosts as they expect.

// sshConfig is a file, and not options, because only that also reaches the jump hosts. The first
// value of a keyword counts.
func (s SSH) sshConfig() string {
	text := "BatchMode yes\nStrictHostKeyChecking yes\nRequestTTY no\nRemoteCommand none\nClearAllForwardings yes\n"
	if s.Key != "" {
		text += `IdentityFile "` + strings.ReplaceAll(s.Key, "%", "%%") + "\"\n"
	}
	return text + "Include ~/.ssh/config\nInclude /etc/ssh/ssh_config\nMatch all\nConnectTimeout 15\nServerAliveInterval 10\n"
}

// ssh runs a command line on the host, and returns what it printed. Its standard error also goes to progress.
func (h Host) ssh(ctx context.Context, line string, stdin io.Reader, progress io.Writer) (string, error) {
	conf, err := os.CreateTemp("", "skerry-ssh-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(conf.Name())
	if _, err := conf.WriteString(h.SSH.sshConfig()); errors.Join(err, conf.Close()) != nil {
		return "", fmt.Errorf("cannot write %s; make room there", conf.Name())
	}
	args := []string{"-F", conf.Name()}
	for _, option := range [][2]string{{"-l", h.SSH.User}, {"-p", h.SSH.Port}, {"-J", h.SSH.Jump}} {
		if option[1] != "" {
			args = append(args, option[:]...)
		}
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "ssh", append(args, "--", h.Address, line)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, &stdout, io.MultiWriter(&stderr, progress), time.Second
	err = cmd.Run()
	// What a login script prints comes before the mark.
	_, answer, _ := strings.Cut(stdout.String(), mark+"\n")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("this machine has no ssh; install OpenSSH's client")
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil && cmd.ProcessState.ExitCode() != 0:
		return answer, explain(stderr.String(), err)
	}
	return answer, nil
}

const mark = "skerry-answers"

// asRoot returns the line that runs a script as root, with these arguments, in any login shell.
func asRoot(script string, args ...string) string {
	const become = `[ "$(id -u)" = 0 ] && exec "$@"; exec sudo -n "$@"`
	// sudo's own PATH may lack these.
	script = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH; echo " + mark + "; " + script
	return shell.Join(slices.Concat([]string{"sh", "-c", become, "sh", "sh", "-ec", script, "sh"}, args)...)
}

func explain(stderr string, err error) error {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(stderr, "\r", "")), "\n")
	last := cmp.Or(lines[len(lines)-1], err.Error())
	if message, ours := strings.CutPrefix(last, "skerry: "); ours {
		return errors.New(message)
	}
	switch has := func(text string) bool { return strings.Contains(stderr, text) }; {
	case has("IDENTIFICATION HAS CHANGED"):
		return errors.New("its host key, or its jump host's, has changed; if you know why, remove the old one with `ssh-keygen -R HOST` and log in once with ssh")
	case has("Host key verification failed"):
		return errors.New("its host key, or its jump host's, is not in known_hosts; log in once with ssh, and compare the fingerprint")
	case has("Permission denied ("):
		return errors.New("it accepts none of your keys; check ssh.user and ssh.key, and add a key that has a passphrase to ssh-agent")
	case has("sudo: ") && (has("password is required") || has("not found")) || has("sudoers"):
		return errors.New("the user may not use sudo without a password; allow that, or log in as root")
	case has("ssh: ") || has("open failed"):
		return fmt.Errorf("it cannot be reached (%s); start it, correct its address, or take it out of the file", strings.Join(lines, "; "))
	}
	return errors.New(strings.Join(lines[max(0, len(lines)-3):len(lines)-1], " ") + " " + last)
}
