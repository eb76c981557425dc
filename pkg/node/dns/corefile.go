package dns

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/coredns/caddy/caddyfile"

	"skerry/pkg/textfile"
)

// corefile returns CoreDNS's whole configuration. As in k3s, a key that ends in .server holds
// server blocks, and one that ends in .override holds lines for the main block.
func corefile(domain string, upstreams []netip.Addr, custom map[string]string) (string, error) {
	var overrides, servers string
	for _, key := range slices.Sorted(maps.Keys(custom)) {
		// Other keys may be files for a CoreDNS of the user's own.
		if isServer := strings.HasSuffix(key, ".server"); isServer || strings.HasSuffix(key, ".override") {
			text, err := adapt(custom[key], isServer)
			if err != nil {
				return "", err
			}
			if isServer {
				servers += text
			} else {
				overrides += text
			}
		}
	}
	forward := ""
	if len(upstreams) > 0 {
		forward = "forward ."
		// The plugin takes 15 at most.
		for _, ip := range upstreams[:min(len(upstreams), 15)] {
			forward += " " + netip.AddrPortFrom(ip, 53).String()
		}
		forward += " {\nmax_concurrent 1000\n}\n"
	}
	return fmt.Sprintf(".:%d {\n%s\n%s\n%serrors\nloadbalance\ncache 30 {\ndisable success %[5]s\ndisable denial %[5]s\n}\n%s}\n%s",
		Port, guardDirective, namesDirective, overrides, domain, forward, servers), nil
}

// adapt writes the user's text again, word by word. Server blocks move from port 53 to the node's
// own, and get the guard; no text can close a block that it did not open.
func adapt(text string, isServer bool) (string, error) {
	clean, err := textfile.Decode([]byte(text))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	depth, top := 0, 0
	if isServer {
		top = 1
	}
	for _, line := range words(string(clean)) {
		switch first := line[0]; {
		case depth < top:
			if line, err = adaptHeader(line); err != nil {
				return "", err
			}
			depth++
			fmt.Fprintf(&out, "%s\n%s\n", join(line), guardDirective)
			continue
		case depth == top && (first == "reload" || first == "loop"):
			// Guides have these. skerry reloads by itself, and loop would end the process.
			continue
		case first == "import" || depth == top && first != "}" && (!slices.Contains(directives(), first) || strings.HasPrefix(first, "skerry_")):
			usable := slices.DeleteFunc(directives(), func(d string) bool { return strings.HasPrefix(d, "skerry_") })
			return "", fmt.Errorf("the plugin %q is not built in; use %s, or run a CoreDNS of your own with --disable coredns", first, strings.Join(usable, ", "))
		}
		for i, word := range line {
			switch word {
			case "{":
				depth++
			case "}":
				if depth--; depth < 0 || depth < top && i < len(line)-1 {
					return "", errBraces
				}
			}
		}
		out.WriteString(join(line) + "\n")
	}
	if depth != 0 {
		return "", errBraces
	}
	return out.String(), nil
}

var errBraces = errors.New("its braces do not match; end a block's first line with {, and put its } on a line of its own")

func adaptHeader(line []string) ([]string, error) {
	if len(line) < 2 || slices.Index(line, "{") != len(line)-1 || slices.Contains(line, "}") || line[0] == "import" {
		return nil, errors.New("a server block starts with a line such as `example.org:53 {`")
	}
	for i, key := range line[:len(line)-1] {
		zone := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSuffix(key, ","), "dns://"), ":53")
		if strings.ContainsAny(zone, ":(") {
			return nil, fmt.Errorf("%s is not plain DNS on port 53, which is all that the Service carries", key)
		}
		line[i] = fmt.Sprintf("%s:%d", zone, Port)
	}
	return line, nil
}

// words splits a text as CoreDNS does, into the words of each line.
func words(text string) [][]string {
	var lines [][]string
	for d := caddyfile.NewDispenser("", strings.NewReader(text)); d.Next(); {
		line := []string{d.Val()}
		for d.NextArg() {
			line = append(line, d.Val())
		}
		lines = append(lines, line)
	}
	return lines
}

func join(line []string) string {
	quoted := slices.Clone(line)
	for i, word := range line {
		if word == "" || strings.ContainsAny(word, "\"#") || strings.ContainsFunc(word, unicode.IsSpace) {
			quoted[i] = `"` + strings.ReplaceAll(word, `"`, `\"`) + `"`
		}
	}
	return strings.Join(quoted, " ")
}
