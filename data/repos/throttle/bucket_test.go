package throttle

import (
	"testing"
	"time"
)

func TestTakeWaitsForTheRefill(t *testing.T) {
	bucket := New(2, 1)
	now := bucket.last
	if delay, _ := bucket.Take(2, now); delay != 0 {
		t.Fatalf("a full bucket asked for %v", delay)
	}
	if delay, _ := bucket.Take(1, now); delay != time.Second {
		t.Fatalf("got %v, want one second", delay)
	}
}
