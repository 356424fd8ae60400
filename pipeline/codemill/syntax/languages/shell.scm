; The captures are explained in spans.py.

(function_definition) @func @documented

(function_definition name: (word) @_name (#match? @_name "^test($|[^a-z])")) @test
