// Command pack-runtime is a step of the build. It compresses the programs in its first argument
// into its second, where the binary embeds them.
package main

import (
	"log"
	"os"

	"skerry/pkg/node/payload"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: pack-runtime FROM TO")
	}
	if err := payload.Pack(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
