package logging

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapgrpc"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"
)

// CaptureGlobals takes over the process-wide loggers of Kubernetes, gRPC and the standard library.
// Lines that carry no component of their own get this one.
func (s *Stream) CaptureGlobals(component string) {
	klog.SetLoggerWithOptions(s.Logr(component), klog.ContextualLogger(true),
		klog.WriteKlogBuffer(func(raw []byte) { s.klogLine(component, string(raw)) }))
	klog.OsExit = func(code int) {
		s.fatal(component, fmt.Sprintf("it asked to exit with status %d", code))
		os.Exit(code)
	}
	grpclog.SetLoggerV2(zapgrpc.NewLogger(s.Zap("grpc").WithOptions(zap.IncreaseLevel(zap.ErrorLevel))))
	log.SetFlags(0)
	log.SetOutput(s.Std(component).Writer())
}

// SetVerbosity sets Kubernetes' -v for the whole process.
func SetVerbosity(v uint32) {
	var flags flag.FlagSet
	klog.InitFlags(&flags)
	_ = flags.Set("v", strconv.FormatUint(uint64(v), 10)) // any number is valid
}

// Std returns a standard-library logger whose lines count as upstream's chatter.
func (s *Stream) Std(component string) *log.Logger {
	return log.New(writerFunc(func(p []byte) {
		s.upstream(line{logrus.InfoLevel, string(p), logrus.Fields{componentKey: component}})
	}), "", 0)
}

type writerFunc func([]byte)

func (w writerFunc) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}

// klogLine takes a printf-style line, "E1225 08:19:39.000000 1 file.go:12] text". Only this form
// tells a warning or a fatal error from an ordinary line.
func (s *Stream) klogLine(component, raw string) {
	header, message, _ := strings.Cut(strings.TrimSpace(raw), "] ")
	level := logrus.InfoLevel
	switch {
	case strings.HasPrefix(header, "F"):
		s.fatal(component, message)
		return
	case strings.HasPrefix(header, "E"):
		level = logrus.ErrorLevel
	case strings.HasPrefix(header, "W"):
		level = logrus.WarnLevel
	}
	s.upstream(line{level, message, logrus.Fields{componentKey: component}})
}

// Logr returns a logger for a Kubernetes component's context.
func (s *Stream) Logr(component string) logr.Logger {
	return logr.New(logrSink{stream: s, component: component})
}

type logrSink struct {
	stream    *Stream
	component string
	name      string
	values    []any
}

func (logrSink) Init(logr.RuntimeInfo) {}

func (k logrSink) Enabled(v int) bool { return k.stream.debug && klog.V(klog.Level(v)).Enabled() }

func (k logrSink) Info(_ int, message string, values ...any) {
	k.stream.upstream(line{logrus.InfoLevel, message, k.fields(values)})
}

func (k logrSink) Error(err error, message string, values ...any) {
	if err != nil {
		message += ": " + err.Error()
	}
	k.stream.upstream(line{logrus.ErrorLevel, message, k.fields(values)})
}

func (k logrSink) WithValues(values ...any) logr.LogSink {
	k.values = slices.Concat(k.values, values)
	return k
}

func (k logrSink) WithName(name string) logr.LogSink {
	k.name = strings.TrimPrefix(k.name+"."+name, ".")
	return k
}

func (k logrSink) fields(values []any) logrus.Fields {
	fields := logrus.Fields{}
	for pair := range slices.Chunk(slices.Concat(k.values, values), 2) {
		if len(pair) == 2 {
			fields[fmt.Sprint(pair[0])] = fmt.Sprintf("%+v", pair[1])
		}
	}
	if k.name != "" {
		fields["logger"] = k.name
	}
	fields[componentKey] = k.component
	return fields
}
