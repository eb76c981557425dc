package logging

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sirupsen/logrus"
)

// textFormatter writes a message unquoted, so that a command in one can be copied as it stands.
type textFormatter struct{}

func (textFormatter) Format(e *logrus.Entry) ([]byte, error) {
	var b bytes.Buffer
	level := strings.ToUpper(e.Level.String())
	if e.Level == logrus.WarnLevel {
		level = "WARN"
	}
	message := strings.TrimRight(e.Message, "\n")
	if strings.ContainsFunc(message, unicode.IsControl) {
		message = strconv.Quote(message)
	}
	fmt.Fprintf(&b, "%s %-5s [%v] %s", e.Time.Format(time.RFC3339), level, e.Data[componentKey], message)
	for _, key := range slices.Sorted(maps.Keys(e.Data)) {
		if key == componentKey {
			continue
		}
		value := fmt.Sprint(e.Data[key])
		if value == "" || strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || r == '"' || unicode.IsControl(r) }) {
			value = strconv.Quote(value)
		}
		fmt.Fprintf(&b, " %s=%s", key, value)
	}
	b.WriteByte('\n')
	return b.Bytes(), nil
}
