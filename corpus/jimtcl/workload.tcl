proc fibonacci {n} {
    if {$n < 2} {return $n}
    expr {[fibonacci [expr {$n - 1}]] + [fibonacci [expr {$n - 2}]]}
}

proc primes {limit} {
    set marks [lrepeat $limit 1]
    for {set i 2} {$i < $limit} {incr i} {
        if {![lindex $marks $i]} continue
        lappend found $i
        for {set j [expr {$i * $i}]} {$j < $limit} {incr j $i} {lset marks $j 0}
    }
    llength $found
}

proc commonest {text} {
    foreach word [split $text " \n"] {incr count($word)}
    foreach {word times} $count {lappend pairs [list $word $times]}
    lrange [lsort -integer -decreasing -index 1 [lsort $pairs]] 0 2
}

proc rewrite {text} {
    foreach line [split $text \n] {
        set line [string map {ee E ta T o 0} [string trim $line]]
        foreach word $line {
            switch -glob -- $word {
                *E* {append out [string toupper $word]}
                {[a-h]*} {append out [format "%-8s%04x" $word [string length $word]]}
                default {append out "<[string reverse $word]>"}
            }
        }
    }
    string length $out
}

# Each script is new, so it is parsed afresh.
proc parse {count} {
    set total 0
    while {[incr count -1]} {
        eval "set total \[expr {(\$total * 3 + $count) % 1009 + ($count > 7 ? 1 : 2)}\]"
    }
    return $total
}

for {set round 0} {$round < 60} {incr round} {
    lappend results [fibonacci 17] [primes 8000] [commonest $text] [rewrite $text] [parse 1000]
}
join $results \n
