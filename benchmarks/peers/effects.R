# Fit one peer to train.csv and print its predicted outcomes (or contrasts) for test.csv, with the seconds that it took.
# Arguments: grf or bart; trees (0 for the peer's default); threads; "known" for equal propensities;
# "fit" to leave grf's prediction out of the time.
args <- commandArgs(TRUE)
trees <- as.integer(args[2])
train <- read.csv("train.csv")
X <- as.matrix(train[setdiff(names(train), c("y", "z"))])
test <- as.matrix(read.csv("test.csv"))
arms <- sort(unique(train$z))
set.seed(0)
untimed <- 0

fit_grf <- function() {
  settings <- list(X = X, Y = train$y, num.threads = as.integer(args[3]), num.trees = if (trees > 0) trees else 2000)
  if (length(arms) == 2) {
    forest <- do.call(grf::causal_forest, c(settings, list(W = train$z)))
  } else {
    known <- if ("known" %in% args) rep(1 / length(arms), length(arms))
    forest <- do.call(grf::multi_arm_causal_forest, c(settings, list(W = factor(train$z), W.hat = known)))
  }
  predicting <- system.time(effects <- predict(forest, test, num.threads = settings$num.threads)$predictions)
  if ("fit" %in% args) untimed <<- predicting[["elapsed"]]
  cbind(0, matrix(effects, nrow(test)))
}

fit_bart <- function() {
  everyone <- do.call(rbind, lapply(arms, function(arm) cbind(test, z = arm)))
  fit <- dbarts::bart(cbind(X, z = train$z), train$y, everyone, nskip = 250, verbose = FALSE, keeptrainfits = FALSE)
  matrix(fit$yhat.test.mean, nrow(test))
}

invisible(loadNamespace(if (args[1] == "grf") "grf" else "dbarts"))
seconds <- system.time(outcomes <- if (args[1] == "grf") fit_grf() else fit_bart())[["elapsed"]]
seconds <- seconds - untimed
status <- if (file.exists("/proc/self/status")) grep("VmHWM", readLines("/proc/self/status"), value = TRUE) else NA
write.csv(data.frame(outcomes, seconds, megabytes = as.numeric(gsub("\\D", "", status)) / 1024), row.names = FALSE)
