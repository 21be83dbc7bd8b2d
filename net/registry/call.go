package registry

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"pandad/net/web"
	"pandad/schema/catalog"
)

const (
	maxBodyBytes = 1 << 20

	badRequest catalog.Code = http.StatusBadRequest
)

// A call is a request whose caller has the route's permission.
type call struct {
	ctx     context.Context
	catalog *catalog.Catalog
	caller  *web.Caller
	request *http.Request
	query   url.Values
	// subject is empty unless the path has one.
	subject string
	// offset and limit choose a part of a list. A negative limit is none.
	offset, limit int
}

// checkQuery reads the parameters that many routes share. Clients send others, which have no effect here.
func (c *call) checkQuery() (err error) {
	c.limit = -1
	for name, into := range map[string]*int{"offset": &c.offset, "limit": &c.limit} {
		if text := c.query.Get(name); text != "" {
			if *into, err = strconv.Atoi(text); err != nil || c.offset < 0 {
				return badRequest.Errorf("%s=%.50q is not valid; pass a whole number from 0", name, text)
			}
		}
	}
	for _, name := range []string{"subject", "subjectPrefix"} {
		if _, err := catalog.ParseSubject(c.unqualified(name)); errors.Is(err, catalog.ErrContexts) {
			return err
		}
	}
	return nil
}

// unqualified returns a parameter without the prefix for all contexts, or for the default one.
func (c *call) unqualified(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(c.query.Get(name), ":*:"), ":.:")
}

// flag takes any case, since Python and .NET write "True".
func (c *call) flag(name string) bool { return strings.EqualFold(c.query.Get(name), "true") }

func (c *call) scope() catalog.Scope {
	switch {
	case c.flag("deletedOnly"):
		return catalog.SoftDeleted
	case c.flag("deleted"):
		return catalog.All
	}
	return catalog.Live
}

func (c *call) page[T any](list []T) []T {
	if list = list[min(c.offset, len(list)):]; c.limit >= 0 {
		return list[:min(c.limit, len(list))]
	}
	return list
}

// version is the one in the path.
func (c *call) version() (int32, error) {
	text := c.request.PathValue("version")
	if strings.EqualFold(text, "latest") {
		return catalog.Latest, nil
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 && number != catalog.Latest {
		return 0, catalog.InvalidVersion.Errorf(`the version %.50q is not valid; use a number from 1 to 2147483647, or "latest"`, text)
	}
	return int32(number), nil
}

func (c *call) mayRead(subject string) bool { return c.caller.May(onSubject(describe, subject)) }

// changed writes a line to the audit log, about the subject or else the registry.
func (c *call) changed(format string, args ...any) {
	of := "the registry"
	if c.subject != "" {
		of = fmt.Sprintf("subject %q", c.subject)
	}
	c.caller.Changed(of + ": " + fmt.Sprintf(format, args...))
}

func (c *call) decode(into any) error {
	header := c.request.Header.Get("Content-Type")
	kind, _, _ := mime.ParseMediaType(header)
	if header != "" && !slices.Contains([]string{versionedType, vendorType, jsonType, "application/octet-stream"}, kind) {
		return catalog.Code(http.StatusUnsupportedMediaType).Errorf("the Content-Type %.100q is not supported; send %s or %s", header, versionedType, jsonType)
	}
	body, err := io.ReadAll(io.LimitReader(c.request.Body, maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		return catalog.Code(http.StatusRequestEntityTooLarge).Errorf("the body has more than %d MiB; split the schema with references", maxBodyBytes>>20)
	}
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return badRequest.Errorf(`the body has a value of the wrong type at %.100q; it must be an object, and a "schema" in it a string`, wrong.JSONPointer)
	}
	if err != nil {
		return badRequest.Errorf("the body is not valid JSON: %.300s", err)
	}
	return nil
}
