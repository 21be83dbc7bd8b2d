// Package check has the assertions of the black-box tests. Call them on the
// test's own goroutine.
package check

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Equal fails the test, and carries on, unless got and want are deeply equal.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

// NoError ends the test on an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Code ends the test unless got is the code of want, where nil means success.
func Code(t testing.TB, what string, got int16, want *kerr.Error) {
	t.Helper()
	var wantCode int16
	if want != nil {
		wantCode = want.Code
	}
	if got != wantCode {
		t.Fatalf("%s: got %s, want %s", what, codeName(got), codeName(wantCode))
	}
}

func codeName(code int16) string {
	if code == 0 {
		return "success"
	}
	return kerr.TypedErrorForCode(code).Message
}

// Len ends the test unless items has n elements, and returns it.
func Len[T any](t testing.TB, items []T, n int) []T {
	t.Helper()
	if len(items) != n {
		t.Fatalf("%T has %d elements, want %d", items, len(items), n)
	}
	return items
}

// One ends the test unless items has one element, and returns that.
func One[T any](t testing.TB, items []T) T {
	t.Helper()
	return Len(t, items, 1)[0]
}
