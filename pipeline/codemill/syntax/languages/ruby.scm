; The captures are explained in spans.py.

[(method) (singleton_method)] @func @documented

[(class) (singleton_class) (module)] @class @documented

(method name: (identifier) @_name (#match? @_name "^test_")) @test

(call
  !receiver
  method: (identifier) @_name
  block: (_)
  (#any-of? @_name "it" "test" "specify")) @test

; `private def f` and the like.
(call !receiver arguments: (argument_list . [(method) (singleton_method)] @definition .)) @func @documented
