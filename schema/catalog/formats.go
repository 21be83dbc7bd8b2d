package catalog

import (
	"pandad/schema"
	"pandad/schema/avro"
	"pandad/schema/jsonschema"
	"pandad/schema/protobuf"
)

var formats = map[schema.Format]func(*schema.Source) (schema.Schema, error){
	schema.Avro:     avro.Compile,
	schema.JSON:     jsonschema.Compile,
	schema.Protobuf: protobuf.Compile,
}
