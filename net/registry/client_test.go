package registry

import (
	"encoding/base64"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"pandad/net/web"
	"pandad/schema/catalog/catalogtest"
	"pandad/tests/harness/check"
)

func TestFranzGoInEachFormat(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	defer Start(listener, new(catalogtest.Log).Link().Open(t), web.Security{}).Close()
	client, err := sr.NewClient(sr.URLs("http://" + listener.Addr().String()))
	check.NoError(t, err)
	ctx := t.Context()
	for _, c := range []struct {
		format                        sr.SchemaType
		name, part, whole, conflicted string
	}{
		{sr.TypeAvro, "Part", `{"type":"record","name":"Part","fields":[]}`,
			`{"type":"record","name":"Whole","fields":[{"name":"part","type":"Part"}]}`, `{"type":"record","name":"Whole","fields":[{"name":"part","type":"int"}]}`},
		{sr.TypeJSON, "part.json", `{"type":"object"}`,
			`{"type":"object","properties":{"part":{"$ref":"part.json"}}}`, `{"type":"object","properties":{"part":{"type":"integer"}}}`},
		{sr.TypeProtobuf, "shop/part.proto", `syntax = "proto3"; message Part {}`,
			`syntax = "proto3"; import "shop/part.proto"; message Whole { Part part = 1; }`, `syntax = "proto3"; message Whole { int32 part = 1; }`},
	} {
		subject := c.format.String() + " & co-value"
		_, err := client.CreateSchema(ctx, c.name, sr.Schema{Type: c.format, Schema: c.part})
		check.NoError(t, err)
		whole := sr.Schema{Type: c.format, Schema: c.whole, References: []sr.SchemaReference{{Name: c.name, Subject: c.name, Version: 1}}}
		created, err := client.CreateSchema(ctx, subject, whole)
		check.NoError(t, err)
		found, err := client.LookupSchema(ctx, subject, whole)
		check.NoError(t, err)
		check.Equal(t, "found", found, created)
		referrers, err := client.SchemaReferences(ctx, c.name, -1)
		check.NoError(t, err)
		check.Equal(t, "referrer", check.One(t, referrers), created)

		serialized, err := client.SchemaByID(sr.WithParams(ctx, sr.Format("serialized")), created.ID)
		check.NoError(t, err)
		_, err = base64.StdEncoding.DecodeString(serialized.Schema)
		check.Equal(t, subject+" is serialized", err == nil, c.format == sr.TypeProtobuf)
		again, err := client.RegisterSchema(ctx, subject, serialized, -1, -1)
		check.NoError(t, err)
		check.Equal(t, "the id of what was served", again, created.ID)

		check.NoError(t, check.One(t, client.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFull}, subject)).Err)
		verdict, err := client.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), subject, -1, sr.Schema{Type: c.format, Schema: c.conflicted})
		check.NoError(t, err)
		check.Equal(t, subject+" is refused with reasons", !verdict.Is && len(verdict.Messages) > 0, true)
		check.Equal(t, "the level", check.One(t, client.ResetCompatibility(ctx, subject)).Level, sr.CompatFull)
		for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
			versions, err := client.DeleteSubject(ctx, subject, how)
			check.NoError(t, err)
			check.Equal(t, "deleted", versions, []int{1})
		}
	}
}
