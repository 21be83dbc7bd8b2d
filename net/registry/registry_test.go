package registry

import (
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"pandad/net/web"
	"pandad/schema"
	"pandad/schema/catalog/catalogtest"
	"pandad/tests/harness/check"
)

// send calls the handler directly: no request leaves the process.
func send(h http.Handler, method, path, body string, change ...func(*http.Request)) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Host, r.RemoteAddr = "127.0.0.1:8081", "127.0.0.1:1"
	for _, change := range change {
		change(r)
	}
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, r)
	return reply
}

func header(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}

// play runs a transcript. A line is "METHOD PATH [BODY] => REPLY", where a schema's text is in backquotes.
// A REPLY of "!CODE WORDS" is an error whose message has those words.
func play(t *testing.T, h http.Handler, transcript string, change ...func(*http.Request)) {
	t.Helper()
	transcript = regexp.MustCompile("`[^`]*`").ReplaceAllStringFunc(transcript, func(text string) string { return strconv.Quote(strings.Trim(text, "`")) })
	for line := range strings.Lines(transcript) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		request, want, _ := strings.Cut(line, " => ")
		parts := append(strings.SplitN(request, " ", 3), "")
		reply := send(h, parts[0], parts[1], parts[2], change...)
		got := reply.Body.String()
		ok := reply.Code == http.StatusOK && got == want
		if refusal, refused := strings.CutPrefix(want, "!"); refused {
			code, words, _ := strings.Cut(refusal, " ")
			ok = strconv.Itoa(reply.Code) == code[:3] && strings.HasPrefix(got, `{"error_code":`+code+`,`) && strings.Contains(got, words)
		}
		if !ok {
			t.Errorf("%.300s\n\tgot %d %.500s", line, reply.Code, got)
		}
	}
}

func open(t testing.TB) http.Handler {
	return handler(new(catalogtest.Log).Link().Open(t), web.Security{})
}

func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	for _, file := range check.Len(t, files, 6) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			transcript, err := os.ReadFile(file)
			check.NoError(t, err)
			// Two brokers take turns, so every read follows a write that was made elsewhere.
			var log catalogtest.Log
			brokers := []http.Handler{handler(log.Link().Open(t), web.Security{}), handler(log.Link().Open(t), web.Security{})}
			play(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				brokers[0], brokers[1] = brokers[1], brokers[0]
				brokers[0].ServeHTTP(w, r)
			}), string(transcript))
		})
	}
}

func TestWithoutTheLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log catalogtest.Log
		link, late := log.Link(), log.Link()
		h := handler(link.Open(t), web.Security{})
		play(t, h, `POST /subjects/a/versions {"schema":"\"int\""} => {"id":1}`)
		link.Cut(true)
		play(t, h, `
			GET /schemas/ids/1/schema => "int"
			GET /subjects => ["a"]
			POST /subjects/a/versions {"schema":"\"int\""} => {"id":1}
			GET /schemas/ids/2 => !50004 try again
			GET /subjects/b/versions/latest => !50004
			GET /config/a => !50004
			POST /subjects/a {"schema":"\"long\""} => !50004
			POST /subjects/a/versions {"schema":"\"long\""} => !50004
			DELETE /subjects/a => !50004`)
		late.Cut(true)
		play(t, handler(late.Open(t), web.Security{}), `GET /subjects => !50004`)
	})
}

func TestAWriteWhoseAnswerIsLost(t *testing.T) {
	var audit strings.Builder
	link := new(catalogtest.Log).Link()
	link.AfterAppend = func() error { return os.ErrDeadlineExceeded }
	play(t, handler(link.Open(t), web.Security{Audit: &audit}), `
		POST /subjects/a/versions {"schema":"\"int\""} => !50001 safe to try again
		POST /subjects/a/versions {"schema":"\"int\""} => {"id":1}
		GET /subjects/a/versions => [1]`)
	check.Equal(t, "audit lines", strings.Count(audit.String(), "outcome is unknown"), 1)
}

func TestAKnownIDNeedsNoSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, asked := new(catalogtest.Log).Link(), 0
		link.BeforeEnd = func() { asked++ }
		h := handler(link.Open(t), web.Security{})
		play(t, h, `POST /subjects/a/versions {"schema":"\"int\""} => {"id":1}`)
		synctest.Wait()
		before := asked
		play(t, h, `GET /schemas/ids/1 => {"schema":"\"int\""}`)
		check.Equal(t, "questions", asked, before)
	})
}

func TestHeadersAndSizes(t *testing.T) {
	h := open(t)
	for _, kind := range []string{versionedType, vendorType, "application/json; charset=utf-8", "application/octet-stream"} {
		play(t, h, `PUT /mode {"mode":"READWRITE"} => {"mode":"READWRITE"}`, header("Content-Type", kind))
	}
	play(t, h, `PUT /mode {"mode":"IMPORT"} => !415 application/json`, header("Content-Type", "application/x-www-form-urlencoded"))
	play(t, h, `GET /subjects => !40301 other sites`, header("Sec-Fetch-Site", "cross-site"))
	play(t, h, `GET /subjects => !40301 --admin-hosts`, func(r *http.Request) { r.Host = "rebound.example" })
	for accept, want := range map[string]string{"*/*": versionedType, jsonType: jsonType, jsonType + ", " + versionedType: versionedType} {
		check.Equal(t, accept, send(h, http.MethodGet, "/subjects/a/versions", "", header("Accept", accept)).Header().Get("Content-Type"), want)
	}
	for size, want := range map[int]string{schema.MaxText + 1: "!42209 512 KiB", maxBodyBytes: "!413 1 MiB"} {
		play(t, h, fmt.Sprintf(`POST /subjects/a/versions {"schema":"%s"} => %s`, strings.Repeat("x", size), want))
	}
}

func FuzzRequest(f *testing.F) {
	for i := range Routes() {
		f.Add(uint8(i), "a", "1", "deleted=true&limit=1", `{"schema":"\"long\"","references":[{"name":"n","subject":"a","version":-1}],"mode":"IMPORT","compatibility":"FULL"}`)
	}
	f.Fuzz(func(t *testing.T, index uint8, subject, number, query, body string) {
		h, route := open(t), Routes()[int(index)%len(Routes())]
		play(t, h, `POST /subjects/a/versions {"schema":"\"int\""} => {"id":1}`)
		escape := func(text string) string { return strings.ReplaceAll(fmt.Sprintf(" % x", "x"+text), " ", "%")[3:] }
		path := strings.NewReplacer("{$}", "", "{subject}", escape(subject), "{id}", escape(number), "{version}", escape(number)).Replace(route.Path)
		reply := send(h, route.Method, path, body, func(r *http.Request) { r.URL.RawQuery = query })
		if redirected := reply.Code/100 == 3; reply.Code >= 500 || !redirected && !jsontext.Value(reply.Body.Bytes()).IsValid() {
			t.Errorf("%s %s: %d %s", route.Method, path, reply.Code, reply.Body)
		}
	})
}
