(class_definition name: (_) @name superclasses: (_)? @bases) @class
(function_definition name: (_) @name return_type: (_)? @returns) @function
(assignment left: (identifier) @name) @variable
(type_alias_statement left: (type (identifier) @name)) @type
[(import_statement) (import_from_statement)] @import
; uses
(call function: [(identifier) @call (attribute attribute: (_) @call)])
(decorator [(identifier) @call (attribute attribute: (_) @call)])
(assignment left: [(identifier) (attribute)] @bound type: (_)? @type right: (_)? @value)
(named_expression name: (_) @bound value: (_) @value)
(as_pattern . (_) @value alias: (as_pattern_target (identifier) @bound))
(parameters (identifier) @bound)
(lambda_parameters (identifier) @bound)
(default_parameter name: (identifier) @bound)
(typed_parameter . (identifier) @bound type: (_) @type)
(typed_default_parameter name: (_) @bound type: (_) @type)
(pattern_list (identifier) @bound)
(tuple_pattern (identifier) @bound)
(list_splat_pattern (identifier) @bound)
(dictionary_splat_pattern (identifier) @bound)
(for_statement left: (identifier) @bound)
(for_in_clause left: (identifier) @bound)
(keyword_argument name: (_) @label)
