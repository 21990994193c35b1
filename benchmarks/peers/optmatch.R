# Time optmatch's distances and full matching of data.csv, and print the strata.
# Arguments: "score" (within blocks) or "mahalanobis", then min.controls, max.controls and the number of repeats.
suppressMessages(library(optmatch))
options(optmatch_max_problem_size = Inf)
args <- commandArgs(trailingOnly = TRUE)
data <- read.csv("data.csv")

match <- function(data) {
  distance <- if (args[1] == "score") {
    match_on(setNames(data$score, rownames(data)), z = data$z, within = exactMatch(z ~ block, data = data))
  } else {
    match_on(z ~ ., data = data, method = "mahalanobis")
  }
  fullmatch(distance, min.controls = as.numeric(args[2]), max.controls = as.numeric(args[3]), data = data)
}

times <- numeric(as.integer(args[4]))
for (i in seq_along(times)) times[i] <- system.time(strata <- match(data))[["elapsed"]]
write.csv(data.frame(stratum = as.integer(strata), seconds = median(times)), row.names = FALSE)
