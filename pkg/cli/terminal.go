package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"skerry/pkg/snapshot"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func wantsJSON(c *cli.Context) bool { return c.String("output") == "json" }

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable aligns rows under a header. An empty cell shows as a dash, so that columns can be cut.
func printTable(out io.Writer, rows [][]string) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if cell == "" {
				row[i] = "-"
			}
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
}

func size(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}

// confirm asks before something is destroyed. what is a sentence without its full stop.
func confirm(ctx context.Context, c *cli.Context, what string) error {
	if c.Bool("yes") {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return usagef("%s; add --yes to go ahead", strings.ToLower(what[:1])+what[1:])
	}
	fmt.Fprintf(os.Stderr, "\r\033[K%s. Go ahead? [y/N] ", what)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}

// showProgress draws long work on a terminal. The function that it returns clears the line.
func showProgress() (snapshot.Progress, func()) {
	if !isTerminal(os.Stderr) {
		return nil, func() {}
	}
	drawn := time.Now()
	return func(step string, done, total int64) {
		if time.Since(drawn) > 200*time.Millisecond && total > 0 {
			drawn = time.Now()
			fmt.Fprintf(os.Stderr, "\r\033[K%s: %d%% of %s", step, 100*done/total, size(total))
		}
	}, func() { fmt.Fprint(os.Stderr, "\r\033[K") }
}
