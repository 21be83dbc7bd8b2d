package registry

import (
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/web"
	"pandad/schema"
)

// Target says on what a route needs its permission.
type Target int

// The targets.
const (
	// Nothing needs only a login.
	Nothing Target = iota
	TheCluster
	// TheSubject is the one in the path.
	TheSubject
	// AnyOfTheID is one of the subjects that have the id in the path. Without it, the id seems not to exist.
	AnyOfTheID
	// EachListed leaves the other subjects out of the list.
	EachListed
)

// Route is one thing that the server serves. Once login is on, each needs one.
type Route struct {
	Method string
	Path   string // a pattern of http.ServeMux
	Needs  kmsg.ACLOperation
	On     Target

	serve func(*call) (any, error)
}

const describe = kmsg.ACLOperationDescribe

// Routes lists all that the server serves.
func Routes() []Route {
	const (
		get, post, put, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete
		write, remove       = kmsg.ACLOperationWrite, kmsg.ACLOperationDelete
		see, alter          = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
	)
	return []Route{
		{get, "/{$}", 0, Nothing, always(struct{}{})},
		{get, "/contexts", 0, Nothing, always([]string{"."})},
		{get, "/schemas/types", 0, Nothing, always([]schema.Format{schema.JSON, schema.Protobuf, schema.Avro})},

		{get, "/schemas", describe, EachListed, (*call).listSchemas},
		{get, "/schemas/ids/{id}", describe, AnyOfTheID, (*call).schemaByID},
		{get, "/schemas/ids/{id}/schema", describe, AnyOfTheID, (*call).textByID},
		{get, "/schemas/ids/{id}/subjects", describe, AnyOfTheID, (*call).subjectsByID},
		{get, "/schemas/ids/{id}/versions", describe, AnyOfTheID, (*call).versionsByID},

		{get, "/subjects", describe, EachListed, (*call).listSubjects},
		{post, "/subjects/{subject}", describe, TheSubject, (*call).lookup},
		{del, "/subjects/{subject}", remove, TheSubject, (*call).deleteSubject},
		{get, "/subjects/{subject}/versions", describe, TheSubject, (*call).listVersions},
		{post, "/subjects/{subject}/versions", write, TheSubject, (*call).register},
		{get, "/subjects/{subject}/versions/{version}", describe, TheSubject, (*call).getVersion},
		{del, "/subjects/{subject}/versions/{version}", remove, TheSubject, (*call).deleteVersion},
		{get, "/subjects/{subject}/versions/{version}/schema", describe, TheSubject, (*call).getText},
		{get, "/subjects/{subject}/versions/{version}/referencedby", describe, TheSubject, (*call).referencedBy},

		{post, "/compatibility/subjects/{subject}/versions", describe, TheSubject, (*call).compatibility},
		{post, "/compatibility/subjects/{subject}/versions/{version}", describe, TheSubject, (*call).compatibility},

		{get, "/config", see, TheCluster, (*call).getConfig},
		{put, "/config", alter, TheCluster, (*call).setConfig},
		{del, "/config", alter, TheCluster, (*call).deleteConfig},
		{get, "/config/{subject}", see, TheSubject, (*call).getConfig},
		{put, "/config/{subject}", alter, TheSubject, (*call).setConfig},
		{del, "/config/{subject}", alter, TheSubject, (*call).deleteConfig},

		{get, "/mode", see, TheCluster, (*call).getMode},
		{put, "/mode", alter, TheCluster, (*call).setMode},
		{del, "/mode", alter, TheCluster, (*call).deleteMode},
		{get, "/mode/{subject}", see, TheSubject, (*call).getMode},
		{put, "/mode/{subject}", alter, TheSubject, (*call).setMode},
		{del, "/mode/{subject}", alter, TheSubject, (*call).deleteMode},
	}
}

func always(result any) func(*call) (any, error) {
	return func(*call) (any, error) { return result, nil }
}

// onSubject names the topic that a subject stands for, since Kafka's ACLs have no type for subjects.
func onSubject(operation kmsg.ACLOperation, subject string) web.Need {
	topic, isKey := strings.CutSuffix(subject, "-key")
	if !isKey {
		topic = strings.TrimSuffix(subject, "-value")
	}
	if topic == "" {
		topic = subject
	}
	return web.Need{Operation: operation, Type: kmsg.ACLResourceTypeTopic, Name: topic}
}
