// Package protobuf owns Protobuf schemas: their stored text, which of them can read which, and whether a payload is of
// one. It runs on ordinary goroutines, never on a shard.
package protobuf

import (
	"encoding/base64"
	"fmt"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/proto"

	"pandad/schema"
)

// rootName is the file name of a schema itself, which has none in the registry. Confluent's clients use the same.
const rootName = "default"

type compiled struct {
	canonical, normalized, serialized string
	packageName                       string
	messages                          []*message // at the top of the file, in order
}

func (c *compiled) Canonical() string  { return c.canonical }
func (c *compiled) Normalized() string { return c.normalized }

// Serialized returns the schema as a FileDescriptorProto in base64.
func (c *compiled) Serialized() string { return c.serialized }

// Compile reads .proto source, or a FileDescriptorProto in base64. It can import its references and the built-in files.
// The result also has the method Serialized() string.
func Compile(source *schema.Source) (result schema.Schema, err error) {
	defer func() {
		// The libraries have panicked on malformed schemas, which is why their own driver recovers too.
		if cause := recover(); cause != nil {
			result, err = nil, fmt.Errorf("%w: %v", errCompilerFailed, cause)
		}
	}()
	l, err := newLoader(source)
	if err != nil {
		return nil, err
	}
	file, err := l.load(rootName, source.Text)
	if err != nil {
		return nil, err
	}
	c := &compiled{packageName: string(file.Package())}
	if c.canonical, err = l.print(file, false); err != nil {
		return nil, err
	}
	// All else comes from the stored text. So it is sure to compile, and gives the same schema after a restart.
	linked, ok := file.(linker.Result)
	if !ok || c.canonical != source.Text {
		if linked, _, err = l.link(rootName, c.canonical); err != nil {
			return nil, fmt.Errorf("in the schema's stored form: %w", err)
		}
	}
	if c.normalized, err = l.print(linked, true); err != nil {
		return nil, err
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(linked.FileDescriptorProto())
	if err != nil {
		return nil, err
	}
	c.serialized = base64.StdEncoding.EncodeToString(encoded)
	c.messages = model{}.messages(linked.Messages())
	return c, nil
}
