package registry

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"strings"

	"pandad/schema/catalog"
)

const (
	versionedType = "application/vnd.schemaregistry.v1+json"
	vendorType    = "application/vnd.schemaregistry+json"
	jsonType      = "application/json"

	forbidden catalog.Code = 40301
)

// replyType is the most specific that the client names. The bytes are the same for all.
func replyType(r *http.Request) string {
	for _, known := range []string{versionedType, vendorType, jsonType} {
		if strings.Contains(r.Header.Get("Accept"), known) {
			return known
		}
	}
	return versionedType
}

// bare is a reply that is sent as it is, not as a JSON string.
type bare string

// reply ignores errors, which mean that the client has gone.
func reply(w http.ResponseWriter, result any) {
	if text, ok := result.(bare); ok {
		_, _ = io.WriteString(w, string(text))
		return
	}
	_ = json.MarshalWrite(w, result, jsontext.AllowInvalidUTF8(true))
}

func fail(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*catalog.Error](err)
	if !ok {
		refusal = &catalog.Error{Code: catalog.StoreFailed, Message: err.Error()}
	}
	status := int(refusal.Code)
	if status > 999 {
		status /= 100
	}
	w.WriteHeader(status)
	reply(w, refusal)
}

// refuse answers with an error whose code is the status, or Confluent's for a missing permission.
func refuse(w http.ResponseWriter, text string, status int) {
	code := catalog.Code(status)
	if status == http.StatusForbidden {
		code = forbidden
	}
	fail(w, code.Errorf("%s", text))
}
