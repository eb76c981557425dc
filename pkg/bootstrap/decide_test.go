package bootstrap

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/tests/seeded"
)

func TestDecide(t *testing.T) {
	join := Asked{Server: true, Token: true}
	for name, c := range map[string]struct {
		disk    Disk
		asked   Asked
		want    Action
		refusal string
	}{
		"an unfinished founding":                {disk: Disk{Unfinished: Founding, Member: true}, want: FinishFound},
		"an unfinished founding, asked to join": {disk: Disk{Unfinished: Founding}, asked: join, refusal: "unfinished founding"},
		"an unfinished join":                    {disk: Disk{Unfinished: Joining, Traces: true}, want: FinishJoin},
		"an unfinished rejoin":                  {disk: Disk{Unfinished: Joining, Stamp: true, Removed: true, Member: true}, want: FinishJoin},
		"an unfinished restore":                 {disk: Disk{Unfinished: Restoring, Member: true}, asked: Asked{Datastore: true}, want: FinishRestore},
		"an unfinished attachment":              {disk: Disk{Unfinished: Attaching}, asked: Asked{Datastore: true}, want: AttachDatastore},
		"a member, asked for a datastore":       {disk: Disk{Member: true}, asked: Asked{Datastore: true}, refusal: "built-in etcd"},
		"a datastore's stamp, without it":       {disk: Disk{Stamp: true, External: true}, asked: join, refusal: "external datastore"},
		"a datastore's stamp":                   {disk: Disk{Stamp: true, External: true}, asked: Asked{Datastore: true}, want: RestartDatastore},
		"a datastore and no stamp":              {asked: Asked{Datastore: true, Server: true}, want: AttachDatastore},
		"a member":                              {disk: Disk{Member: true, Stamp: true}, asked: Asked{Server: true}, want: Restart},
		"a member without its stamp":            {disk: Disk{Member: true}, asked: Asked{Token: true, FullToken: true}, want: Restart},
		"a removed member":                      {disk: Disk{Member: true, Stamp: true, Removed: true}, refusal: "was removed"},
		"a stamp and known peers":               {disk: Disk{Stamp: true, KnownPeers: true}, want: Rejoin},
		"a token file and --server":             {disk: Disk{Traces: true}, asked: Asked{Server: true}, want: Rejoin},
		"a stamp and nobody to ask":             {disk: Disk{Stamp: true}, refusal: "etcd-snapshot restore"},
		"nothing, --server and no token":        {asked: Asked{Server: true}, refusal: "SKERRY_TOKEN is required to join a cluster"},
		"nothing, and --server":                 {asked: join, want: Join},
		"nothing, and a full token":             {asked: Asked{Token: true, FullToken: true}, refusal: "names an existing cluster"},
		"nothing, and a short token":            {asked: Asked{Token: true}, want: Found},
		"nothing, and nothing is asked for":     {want: Found},
	} {
		got, err := Decide(c.disk, c.asked)
		if got != c.want || (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestNothingIsFoundedOverAnyTraceOfACluster(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		disk, asked := rapid.Make[Disk]().Draw(t, "disk"), rapid.Make[Asked]().Draw(t, "asked")
		disk.Unfinished = rapid.SampledFrom([]Work{"", "", "", Joining, Restoring, Attaching}).Draw(t, "work")
		action, err := Decide(disk, asked)
		if (action == "") == (err == nil) {
			t.Fatalf("got both or neither: %q, %v", action, err)
		}
		if (action == Found || action == FinishFound) && slices.Contains([]bool{disk.Member, disk.Stamp, disk.Traces, asked.Server, asked.FullToken, disk.Unfinished != ""}, true) {
			t.Fatal("it would found a cluster")
		}
	})
}
