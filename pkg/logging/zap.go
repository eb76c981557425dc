package logging

import (
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Zap returns a logger for etcd's libraries.
func (s *Stream) Zap(component string) *zap.Logger {
	return zap.New(zapCore{stream: s, component: component})
}

type zapCore struct {
	stream    *Stream
	component string
	fields    []zapcore.Field
}

func zapLevel(l zapcore.Level) logrus.Level {
	switch {
	case l >= zapcore.ErrorLevel:
		return logrus.ErrorLevel
	case l == zapcore.WarnLevel:
		return logrus.WarnLevel
	default:
		return logrus.InfoLevel
	}
}

// Enabled leaves out etcd's debug level, which logs every request with its keys.
func (c zapCore) Enabled(l zapcore.Level) bool {
	return l >= zapcore.InfoLevel && c.stream.wants(zapLevel(l))
}

func (c zapCore) With(fields []zapcore.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c zapCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(e.Level) {
		return checked.AddCore(e, c)
	}
	return checked
}

func (c zapCore) Write(e zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, f := range slices.Concat(c.fields, fields) {
		f.AddTo(values)
	}
	if e.Level >= zapcore.PanicLevel {
		cause := e.Message
		if err, ok := values.Fields["error"]; ok {
			cause = fmt.Sprintf("%s: %v", cause, err)
		}
		c.stream.fatal(c.component, cause)
		return nil
	}
	out := logrus.Fields{}
	for key, value := range values.Fields {
		out[key] = fmt.Sprint(value)
	}
	out[componentKey] = c.component
	c.stream.upstream(line{zapLevel(e.Level), e.Message, out})
	return nil
}

func (zapCore) Sync() error { return nil }
