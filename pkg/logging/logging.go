// Package logging puts skerry's, etcd's and Kubernetes' logs into one stream, in one format,
// tagged by component.
package logging

import (
	"encoding/json"
	"io"
	"regexp"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// Format is how lines are written.
type Format string

// The formats.
const (
	Text Format = "text"
	JSON Format = "json"
)

const (
	componentKey = "component"
	ownKey       = "own"
	// repeatAfter is how long an upstream error stays hidden after it was shown.
	repeatAfter = time.Minute
	maxRecent   = 256
	maxHeld     = 5
)

// Stream is the log of one process.
//
// Upstream's lines all show with debug. Otherwise only its errors do, each once a minute, and only
// while the server is up: in a healthy start and stop, components log errors about each other's absence.
type Stream struct {
	logger *logrus.Logger
	debug  bool

	mu      sync.Mutex
	up      bool
	held    []line
	shownAt map[string]time.Time
	onFatal func(cause string)
}

type line struct {
	level   logrus.Level
	message string
	fields  logrus.Fields
}

// New returns a stream that writes to out.
func New(out io.Writer, format Format, debug bool) *Stream {
	logger := logrus.New()
	logger.SetOutput(out)
	logger.SetFormatter(textFormatter{})
	if format == JSON {
		logger.SetFormatter(&logrus.JSONFormatter{TimestampFormat: time.RFC3339Nano, DisableHTMLEscape: true})
	}
	if debug {
		logger.SetLevel(logrus.DebugLevel)
	}
	return &Stream{logger: logger, debug: debug, shownAt: map[string]time.Time{}}
}

// For returns the logger of one of skerry's own components.
func (s *Stream) For(component string) *logrus.Entry {
	return s.logger.WithField(componentKey, component)
}

// Own is For inside a child. The parent shows its lines as it shows its own, not as upstream's.
func (s *Stream) Own(component string) *logrus.Entry { return s.For(component).WithField(ownKey, true) }

// IsDebug reports whether everything is logged.
func (s *Stream) IsDebug() bool { return s.debug }

// SetUp says whether the server is between its start and its stop.
func (s *Stream) SetUp(up bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.up, s.held = up, nil
}

// ShowHeld writes the last upstream errors that were hidden, for a start that failed.
func (s *Stream) ShowHeld() {
	s.mu.Lock()
	held := s.held
	s.held = nil
	s.mu.Unlock()
	for _, l := range held {
		s.write(l)
	}
}

// OnFatal sets what happens in place of upstream's own exit. The function must not return.
func (s *Stream) OnFatal(handle func(cause string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onFatal = handle
}

// fatal returns only when there is no handler, and upstream then exits in its own way.
func (s *Stream) fatal(component, cause string) {
	s.mu.Lock()
	handle := s.onFatal
	s.mu.Unlock()
	if handle == nil {
		s.For(component).Error(cause)
		return
	}
	handle(component + ": " + cause)
}

func (s *Stream) wants(level logrus.Level) bool { return s.debug || level <= logrus.ErrorLevel }

func (s *Stream) upstream(l line) {
	if s.debug || s.wants(l.level) && !routine.MatchString(l.message) && s.admit(l) {
		s.write(l)
	}
}

func (s *Stream) admit(l line) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.up {
		s.held = append(s.held[max(0, len(s.held)-maxHeld+1):], l)
		return false
	}
	if at, ok := s.shownAt[l.message]; ok && time.Since(at) < repeatAfter {
		return false
	}
	if len(s.shownAt) >= maxRecent {
		clear(s.shownAt)
	}
	s.shownAt[l.message] = time.Now()
	return true
}

func (s *Stream) write(l line) { s.logger.WithFields(l.fields).Log(l.level, l.message) }

// textRecord is how the shims log, and containerd until it has read its configuration.
var textRecord = regexp.MustCompile(`^time="[^"]+" level=(\w+) msg=(.*)`)

// routine is what the kubelet says whenever a `kubectl exec` ends, and a shim whenever a pod does.
var routine = regexp.MustCompile(`^Error on socket receive.*use of closed network connection|^"cgroups: epoll wait" error=shutdown`)

// Relay returns a function that logs a child's JSON lines as this stream's own. A line that is not a log
// record, such as a panic, always shows, and so does the one with which a child gives up.
func (s *Stream) Relay(component string) func([]byte) {
	return func(raw []byte) {
		var fields logrus.Fields
		_ = json.Unmarshal(raw, &fields)
		message, _ := fields[logrus.FieldKeyMsg].(string)
		levelName, _ := fields[logrus.FieldKeyLevel].(string)
		level, err := logrus.ParseLevel(levelName)
		if m := textRecord.FindSubmatch(raw); err != nil && m != nil {
			message, fields = string(m[2]), logrus.Fields{}
			level, err = logrus.ParseLevel(string(m[1]))
		}
		if err != nil {
			s.For(component).Error(string(raw))
			return
		}
		_, own := fields[ownKey]
		for _, key := range []string{logrus.FieldKeyMsg, logrus.FieldKeyLevel, logrus.FieldKeyTime, ownKey} {
			delete(fields, key)
		}
		if fields[componentKey] == nil {
			fields[componentKey] = component
		}
		if own || level <= logrus.FatalLevel {
			s.write(line{max(level, logrus.ErrorLevel), message, fields})
			return
		}
		s.upstream(line{level, message, fields})
	}
}
